"""Sends a function to other processes, and runs tasks on it there."""
