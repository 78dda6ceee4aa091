"""Compiles, instruments and launches CUDA kernels."""
