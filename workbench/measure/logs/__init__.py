"""At which step did the logs of two runs diverge, in which quantity, and how fast does the gap grow?"""
