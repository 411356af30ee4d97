"""Peak memory and time of `uvos segment`, for a short and a long video.

python -m benchmarks.long_video [--height 480] [--frames 300 3000] [options of uvos segment]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def make_video(path: Path, count: int, height: int) -> Path:
    from benchmarks.workloads import generated_video

    return generated_video(path, count, height, 2 * round(height * 8 / 9))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--height", type=int, default=480)
    parser.add_argument("--frames", type=int, nargs="+", default=[300, 3000])
    args, options = parser.parse_known_args()
    for count in args.frames:
        with tempfile.TemporaryDirectory() as scratch:
            with ProcessPoolExecutor(1) as pool:  # a child's peak starts at its parent's size
                video = pool.submit(
                    make_video, Path(scratch, "in.mp4"), count, args.height
                ).result()
            command = [
                sys.executable,
                "-m",
                "uvos_jax",
                "segment",
                video,
                "-o",
                f"{scratch}/out",
                *options,
            ]
            start = time.perf_counter()
            job = subprocess.Popen([*map(str, command)], stdout=subprocess.DEVNULL)
            _, job.returncode, usage = os.wait4(job.pid, 0)
            seconds = time.perf_counter() - start
        if job.returncode:
            sys.exit("uvos segment failed")
        print(
            f"{count} frames at {args.height}p: peak {usage.ru_maxrss / 1024:.0f} MiB, "  # on Linux
            f"{seconds:.0f} s, {count / seconds:.2f} frames/s",
            flush=True,
        )


if __name__ == "__main__":
    main()
