"""What a network computes: every tensor, and the spikes in it."""
