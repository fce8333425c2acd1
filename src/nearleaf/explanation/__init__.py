"""Why a model answers as it does: votes, paths and worked steps."""
