"""Spiking networks in PyTorch. Users import them from `spikedet.nn`."""
