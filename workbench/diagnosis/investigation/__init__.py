"""`investigate`: from a program or a function to the line, the cause and a verified fix."""
