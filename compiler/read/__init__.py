"""From an ONNX file to the typed graph."""
