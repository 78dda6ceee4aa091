"""Folds the runs of an output into its digests and statistics, on the host or the device."""
