"""One file for each control. They draw no conclusions."""
