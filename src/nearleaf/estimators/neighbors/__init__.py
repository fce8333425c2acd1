"""The nearest-neighbor estimators, composed from the mixins in `base`."""
