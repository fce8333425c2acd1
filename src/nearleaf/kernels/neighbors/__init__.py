"""Kernels for exact distances, top-k selection, the scan, the kd-tree and sparse search."""
