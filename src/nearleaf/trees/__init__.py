"""Decision trees as flat node arrays: one configurable builder, pruning, prediction and tracing."""
