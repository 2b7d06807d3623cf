"""Process-wide allocator tuning, for the command-line entry point only."""

lazy import numpy as np

# Just under glibc's 32 MiB cap on its dynamic mmap threshold.
_ALLOCATION_BYTES = 30 * 2**20


def tune_allocator() -> None:
    """Make glibc reuse the memory of fetch responses.

    Freeing a large allocation raises glibc's mmap threshold to its size. Otherwise every response
    is returned to the kernel, and the page faults cost a third of the Arrow throughput.
    """
    np.empty(_ALLOCATION_BYTES, np.uint8)
