"""Runs a program so that it starts from the user's files as they are, changes none, and shows what it wrote.

`workspace` is the entry. It sends each run to `supervisor`, another process, whose modules import only the standard
library. That gives the program an `overlay` of the file system, or else a `mirror` of it under a `write_guard`.
"""
