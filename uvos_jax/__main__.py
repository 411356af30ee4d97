"""`python -m uvos_jax`, the same as `uvos`."""

import sys

from uvos_jax.cli import main

sys.exit(main())
