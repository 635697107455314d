"""The forward pass for CPUs: 8-bit weights, activations and cache, compiled for the machine by numba."""
