"""The torch models and their training. Needs the `train` extra."""
