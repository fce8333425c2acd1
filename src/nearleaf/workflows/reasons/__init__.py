"""One line of text that explains each prediction, computed for whole batches of rows."""
