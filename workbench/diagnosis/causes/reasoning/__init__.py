"""From runs to causes, and from causes to a verdict. Nothing here runs the function."""
