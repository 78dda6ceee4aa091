"""The folder that `record` writes. docs/recording.md describes it."""
