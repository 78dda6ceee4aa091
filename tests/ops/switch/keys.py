"""Keys for an array of the shape (4, 5, 6), each of which names some element more than once."""

import numpy as np

SHAPE = (4, 5, 6)
ALL = slice(None)
LINE = np.array([1, 3, -1, 1, 0, -3, 1])
COLUMN = np.array([[2], [0], [-2]])
MASK = np.array([True, False, True, True, False])

KEYS = {
    "rows": LINE,
    "list": [0, 0, -4, 2],
    "narrow": (ALL, LINE.astype(np.int8)),
    "unsigned": (..., np.abs(LINE).astype(np.uint32)),
    "two-dimensional": (ALL, COLUMN + LINE % 2),
    "elements": (LINE, LINE, LINE),
    "broadcast": (ALL, COLUMN, LINE),
    "apart": (COLUMN, slice(None, None, -2), LINE),
    "integer beside": (ALL, -2, LINE),
    "integer apart": (1, ALL, LINE),
    "empty ellipsis between": (ALL, LINE, ..., LINE),
    "new axes": (None, slice(1, 3), LINE, None),
    "mask": (COLUMN, MASK),
    "two-dimensional mask": (COLUMN, np.arange(30).reshape(5, 6) % 7 == 0),
    "zero-dimensional": (np.array(2), LINE),
    "lone true": (ALL, True, LINE),
}


def moved(xp, key):
    if isinstance(key, tuple):
        return tuple(moved(xp, item) for item in key)
    return xp.asarray(key) if isinstance(key, np.ndarray) else key


def counting(shape, dtype=np.float32):
    """Distinct small whole numbers, whose sums are exact in any order."""
    return np.arange(1, np.prod(shape) + 1).reshape(shape).astype(dtype)
