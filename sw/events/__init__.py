"""Event cameras: recordings, front ends, datasets and a simulated sensor. No PyTorch."""
