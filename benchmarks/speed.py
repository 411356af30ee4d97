"""Our speed against the baselines', in one run, once their results are seen to agree.

    python -m benchmarks.speed [GROUP ...] [--masks FOLDER]

`make benchmark` installs the baselines. Each group runs in a process of its own. The group
`scores` needs DAVIS 2016 under $UVOS_DATA, and in --masks any method's masks for all of val.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import HEADING
from uvos_jax.cli.process import tune_process

GROUPS = {
    "start": "speed_commands",
    "segment": "speed_engines",
    "segment_mixed": "speed_engines",
    "engines": "speed_engines",
    "tracking": "speed_tracking",
    "video": "speed_commands",
    "host": "speed_host",
    "outputs": "speed_outputs",
    "first_step": "speed_commands",
    "scores": "speed_scores",
    "networks": "speed_networks",
    "training": "speed_networks",
    "kernel": "speed_networks",
    "cues": "speed_networks",
}


def run_group(name: str, masks: Path | None) -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU
    # As the commands do. In this process it helps the baselines too.
    tune_process(training=name == "training")
    rows = getattr(importlib.import_module(f"benchmarks.{GROUPS[name]}"), name)
    with tempfile.TemporaryDirectory() as scratch:
        for row in rows(Path(scratch), *[masks] * (name == "scores")):
            print(row, flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"default: {' '.join(GROUPS)}")
    parser.add_argument("--masks", type=Path)
    parser.add_argument("--here", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.here:
        run_group(args.here, args.masks)
        return 0
    groups = args.groups or [name for name in GROUPS if args.masks or name != "scores"]
    if set(groups) - set(GROUPS) or ("scores" in groups and not args.masks):
        parser.error(f"the groups are {', '.join(GROUPS)}; scores needs --masks")
    print(HEADING, flush=True)
    command = [sys.executable, "-m", "benchmarks.speed", *sys.argv[1:], "--here"]
    return max(abs(subprocess.run([*command, name], check=False).returncode) for name in groups)


if __name__ == "__main__":
    sys.exit(main())
