"""Which kernels and operations are nondeterministic?"""
