"""Where, why, and what fixes it. Each part starts at its `verb.py`, and gives the class in its `result.py`."""
