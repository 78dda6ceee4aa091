"""Users' values: taking them apart, copying them, and saving and restoring all that a function can reach."""
