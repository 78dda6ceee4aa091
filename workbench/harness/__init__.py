"""Runs a function under controls, each of which holds one influence on it still, or changes it."""
