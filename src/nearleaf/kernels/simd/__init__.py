"""SIMD primitives for kernels, and all the LLVM IR that implements them."""
