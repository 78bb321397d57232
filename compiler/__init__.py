"""ONNX to integer layer programs."""
