"""Running programs on an FPGA board over its serial link, and a board in Verilator to stand in for one."""
