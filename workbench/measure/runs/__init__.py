"""`record`, and `compare_runs`."""
