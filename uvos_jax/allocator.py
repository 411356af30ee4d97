"""glibc's allocator, for processes that are our own."""

import ctypes
import functools
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
_GAP = 2**31  # bytes of address space; they take no memory until they are used


@functools.cache
def keep_freed_memory() -> None:
    """XLA's CPU programs allocate their scratch space on every call, and NumPy its pictures.

    glibc would hand them back to the kernel each time, and a third of the run would go on
    faulting them in again.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    for setting, value in (_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1):
        libc.mallopt(setting, value)

    # Small blocks go into a gap, fenced off below the largest. Otherwise one of them can nibble
    # at freed scratch space, which then no longer fits, and the peak doubles.
    libc.malloc.restype = ctypes.c_void_p
    gap, _fence = (libc.malloc(ctypes.c_size_t(size)) for size in (_GAP, 2**26))
    libc.free(ctypes.c_void_p(gap))
