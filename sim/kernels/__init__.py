"""The simulator's vector kernels, which are written in Python and compiled by LLVM for this processor.

Only this package uses llvmlite. The rest of the simulator fills in a kernel's parameters and adds the call to a `Plan`.
"""
