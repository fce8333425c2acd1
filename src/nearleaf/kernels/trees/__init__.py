"""Kernels that grow, prune and apply decision trees."""
