"""Turns an ONNX file into the typed graph."""
