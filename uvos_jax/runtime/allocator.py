"""glibc's allocator, for processes that are our own."""

import ctypes
import functools
import mmap
import os
import platform
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
_MADV_HUGEPAGE = 14  # from Linux's mman.h; some builds of Python's mmap lack it
_GAP = 2**31  # bytes of address space; they take no memory until they are used


@functools.cache
def keep_freed_memory(in_every_thread: bool = True) -> None:
    """XLA's CPU programs allocate their scratch space on every call, and NumPy its pictures.

    glibc would hand them back to the kernel each time, and a third of the run would go on
    faulting them in again.

    Only the main thread's heap can keep blocks above 64 MB. With `in_every_thread` all threads
    share that heap, and queue for it once a large compilation has fragmented it.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_size_t
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    if in_every_thread:
        libc.mallopt(_M_ARENA_MAX, 1)

    # Small blocks go into a gap, fenced off below the largest. Otherwise one of them can nibble
    # at freed scratch space, which then no longer fits, and the peak doubles.
    sizes = _GAP, 2**26, _spare_address_space()
    gap, _fence, spare = (libc.malloc(ctypes.c_size_t(size)) for size in sizes)
    for start, size in (gap, sizes[0]), (spare, sizes[2]):
        page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
        libc.madvise(page, ctypes.c_size_t(size), _MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(start))


def _spare_address_space() -> int:
    """Only heap that exists can be marked for huge pages, so it grows ahead where that is free."""
    import resource

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    policy = Path("/proc/sys/vm/overcommit_memory")
    unbounded = policy.exists() and policy.read_text().strip() != "2"
    if unbounded and all(limit == resource.RLIM_INFINITY for limit in limits):
        return os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // 2
    return 0
