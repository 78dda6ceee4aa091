"""Reads text, CSV, JSON and trackers' files as values by step and column."""
