"""Which kernels and operations give other bits from equal inputs?"""
