"""Runs a target under conditions. Start at `runner.py`. This imports nothing, since watched programs import it."""
