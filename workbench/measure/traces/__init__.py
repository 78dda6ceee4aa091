"""Did the same kernels run in the same order?"""
