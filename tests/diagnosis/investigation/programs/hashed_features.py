"""Fits a text classifier on hashed words, with NumPy alone."""

import numpy as np

TEXTS = ["cheap pills now", "meeting at noon", "win cheap money now", "lunch after the meeting", "money back offer"]
IS_SPAM = np.array([1, 0, 1, 0, 1])

counts = np.zeros((len(TEXTS), 16))
for row, text in enumerate(TEXTS):
    for word in text.split():
        counts[row, hash(word) % 16] += 1
weights = np.linalg.solve(counts.T @ counts + np.eye(16), counts.T @ IS_SPAM)
np.savez("model.npz", weights=weights)
print("accuracy", ((counts @ weights > 0.5) == IS_SPAM).mean())
