"""Turns the typed graph into integers."""
