"""The part of `record` that runs inside the job. It imports nothing beyond NumPy and the job's own libraries."""
