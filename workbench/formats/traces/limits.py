"""The most that we read and compare. docs/traces.md states the same figures."""

MAX_FILE_BYTES = 16 << 30
"""On disk, and again after unpacking."""
MAX_LINE_BYTES = 16 << 20
"""A line of a log or table, or one event of a JSON trace."""
MAX_PREAMBLE_BYTES = 64 << 20
"""Other text before the first line that shows the format."""
MAX_LAUNCHES = 20_000_000
"""In one file, and in all the runs of one comparison together."""
MAX_RUNS = 100_000
