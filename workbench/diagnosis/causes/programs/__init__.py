"""Diagnosing a `Command`, with the experiments that can be made from outside it."""
