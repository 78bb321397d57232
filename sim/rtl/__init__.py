"""The RTL back end: whole frames on the Verilog of the core, in Verilator."""
