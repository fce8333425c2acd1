"""Data splitters, metrics, hyperparameter search and nested cross-validation."""
