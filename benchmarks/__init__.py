"""Benchmarks of nearleaf against other libraries (peers). Run `make benchmark`."""
