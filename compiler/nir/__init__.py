"""Compiles a graph in NIR, the exchange format of spiking networks, to a network that takes one time step a frame."""
