"""Reads profilers' files as tables of kernel launches."""
