"""Score weights or masks: python eval.py --weights motion. The same as `uvos eval`."""

import sys

from uvos_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
