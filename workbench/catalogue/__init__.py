"""What there is to study without code of one's own: the algorithms, and the survey of CuPy's calls."""
