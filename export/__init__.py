"""Checkpoint to a verified ONNX bundle. Tracing the graphs needs the `train` extra."""
