"""What can be run and studied: a Python function or a CUDA kernel. A program is in `programs`."""
