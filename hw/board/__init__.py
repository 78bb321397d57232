"""The core on an FPGA board: its clock, its SDRAM and its serial link to the host."""
