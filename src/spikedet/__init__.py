"""Train, compile, simulate and generate hardware for the SpikeDet spiking detector."""
