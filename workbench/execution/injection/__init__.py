"""Watching a program from inside it: a C++ library for its kernels, and an agent for its Python and PyTorch.

This imports nothing, since the program imports `agent` before its own first line.
"""
