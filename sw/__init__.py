"""The networks and their training, datasets, and the host's side of a run."""
