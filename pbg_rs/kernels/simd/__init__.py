"""Vector arithmetic for kernels: rows of floats, and the instructions that they compile to."""
