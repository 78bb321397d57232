"""Reads networks that have time steps: unrolls the steps, and recognises the neurons that carry a membrane."""
