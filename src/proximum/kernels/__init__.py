"""Numba kernels: arrays in, arrays out. They check nothing, so callers must.

Indices are unsigned throughout, which spares Numba the test for negative ones in hot loops.
"""
