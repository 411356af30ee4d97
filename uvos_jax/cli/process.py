"""Process-wide settings. The command owns its process, so it makes them; the library never does."""

import ctypes
import importlib.util
import platform

from uvos_jax.storage import cache_folder

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def tune_process() -> None:
    """Call it before JAX starts its threads."""
    accelerated = any(importlib.util.find_spec(name) for name in ("jax_plugins", "libtpu"))
    if platform.libc_ver()[0] == "glibc" and not accelerated:
        # XLA's CPU programs allocate their scratch space on every call. glibc would hand it back
        # to the kernel each time, and a third of the run would go on faulting it in again. Blocks
        # past 2 GiB still go back, as keeping them can double the peak.
        mallopt = ctypes.CDLL(None).mallopt
        for setting, value in (
            (_M_ARENA_MAX, 1),
            (_M_MMAP_THRESHOLD, 2**31 - 1),
            (_M_TRIM_THRESHOLD, -1),
        ):
            mallopt(setting, value)

    import jax

    if not jax.config.jax_compilation_cache_dir:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
