"""What the compiler, the simulator and the hardware agree on, each stated once."""
