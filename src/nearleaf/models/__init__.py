"""Fitted models: a schema, and an index or a tree. They predict without scikit-learn."""
