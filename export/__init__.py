"""Checkpoint to a verified ONNX bundle. Needs the `train` extra."""
