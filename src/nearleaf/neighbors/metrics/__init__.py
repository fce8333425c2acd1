"""Metrics: their names, their fitted parameters, and their reductions to Minkowski distance."""
