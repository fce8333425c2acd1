"""Return codes of the growing and pruning kernels.

The kernels never allocate. After a NEEDS_* code, Python enlarges that buffer and calls the kernel again.
"""

DONE, PAUSED, NEEDS_ENTRIES, NEEDS_STACK, NEEDS_NODES = range(5)
