"""From the typed graph to integers."""
