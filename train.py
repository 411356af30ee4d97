"""Train a network: python train.py --config configs/mixed.py. The same as `uvos train`."""

import sys

from uvos_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
