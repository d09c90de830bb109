"""The torch modules and their checkpoint. All but `training_state` need the `train` extra."""
