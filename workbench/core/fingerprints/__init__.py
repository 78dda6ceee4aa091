"""Fingerprints of arrays. Their digests tell whether two arrays were equal, and their sketches how far apart."""
