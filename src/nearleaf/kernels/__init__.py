"""All numba code. Kernels take and return arrays, scalars and tuples of them."""
