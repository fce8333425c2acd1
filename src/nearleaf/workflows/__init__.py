"""The logic of the commands, from input paths to typed results. The command line only parses and prints."""
