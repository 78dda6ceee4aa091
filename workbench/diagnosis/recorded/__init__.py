"""Finds the faults of a program in a few recorded runs. `investigate`, `diagnose`, `locate` and `try_fixes` use it."""
