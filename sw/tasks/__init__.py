"""Tasks: what a network's outputs mean, and how they are scored. Only the losses need PyTorch."""
