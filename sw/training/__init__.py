"""Training, checkpoints and ONNX export. `recipes` is free of PyTorch."""
