"""The folder that `spikedet package` writes: the core, its bench and descriptions, and what a host needs to run it."""
