import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")

# Prints the pages that a thread faults in for its first 256 MB block, and for its second.
PROGRAM = """
import resource, sys, threading
from uvos_jax.runtime.allocator import keep_freed_memory

def allocate_twice():
    for _ in range(2):
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        b"x" * size
        print(resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before)

size = 2**28
exec(sys.argv[1])
"""


@pytest.mark.parametrize(
    "statements",
    [
        "keep_freed_memory(); threading.Thread(target=allocate_twice).start()",
        "keep_freed_memory(in_every_thread=False); allocate_twice()",
        "resource.setrlimit(resource.RLIMIT_AS, (2**30,) * 2);"
        "keep_freed_memory(); allocate_twice()",
    ],
    ids=["another thread", "the main thread", "limited address space"],
)
def test_a_large_block_is_reused_without_page_faults(statements):
    output = subprocess.check_output([sys.executable, "-c", PROGRAM, statements], text=True)
    first, second = map(int, output.split())
    assert second < first / 10
