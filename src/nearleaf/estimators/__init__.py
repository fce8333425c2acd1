"""The scikit-learn estimators. Each holds its parameters and delegates to one fitted model."""
