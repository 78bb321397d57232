"""Energy from the core's own gates, and the price table that is fitted to it."""
