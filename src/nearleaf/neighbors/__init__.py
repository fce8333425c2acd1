"""Exact nearest-neighbor search: metrics, indexes, their engines, and class voting."""
