"""Another program as a target, and how all that it produces is read."""
