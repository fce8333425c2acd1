"""The search algorithms of a DenseIndex. `base.py` defines their interface."""
