"""Counts and lists as they stand in a sentence."""

from __future__ import annotations

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith(('ch', 'ss')) else 's'}"


def listed(items: Sequence[object], most: int = 5, joint: str = "and") -> str:
    """Such as "1, 2 and 3", or "1, 2, 3, 4 and 20 more": at most `most` parts, and never "1 more"."""
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words[-1] = f"{len(items) - most + 1:,} more"
    return f" {joint} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def numbered(noun: str, numbers: Sequence[int]) -> str:
    """Such as "run 2" or "positions 1, 4 and 7"."""
    return f"{noun}{'' if len(numbers) == 1 else 's'} {listed(numbers)}"
