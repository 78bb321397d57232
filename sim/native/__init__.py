"""Vector kernels written in Python, compiled by LLVM for this processor, and run on threads."""
