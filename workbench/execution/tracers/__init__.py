"""Records the steps of a run, and finds the first at which two runs differ."""
