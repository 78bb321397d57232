"""Compiles ONNX models to integer layer programs."""
