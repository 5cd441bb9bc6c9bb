"""Numba kernels: arrays in, arrays out. Each releases the GIL, so callers run them on plain threads."""
