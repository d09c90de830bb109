"""The torch modules and their checkpoint. Needs the `train` extra."""
