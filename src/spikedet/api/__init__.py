"""The public functions: thin code that joins the compiler, the simulator and the host."""
