"""Kernels of the quantized engine: quantization, the filter loop and float32 linear algebra."""
