"""Reads text, numbers, tables, logs, checkpoints and traces."""
