"""What steadying does to J&F and to flicker, the mean change of J from one frame to the next.

python -m benchmarks.steadiness [--weights W] [--dataset NAME:SPLIT]
"""

import argparse
from itertools import product

import numpy as np

import uvos_jax
from uvos_jax.cli.process import tune_process


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", default="motion")
    parser.add_argument("--dataset", default="davis16")
    args = parser.parse_args()
    tune_process()
    for flip, per_frame in product((False, True), (True, False)):
        segmenter = uvos_jax.load(args.weights, flip=flip, per_frame=per_frame)
        report = uvos_jax.evaluate(segmenter, args.dataset)
        flicker = np.mean([np.abs(np.diff(clip["j"])).mean() for clip in report.frames.values()])
        print(f"{report.table(per_sequence=False)}\nflicker {100 * flicker:.2f}", flush=True)


if __name__ == "__main__":
    main()
