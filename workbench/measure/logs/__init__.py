"""At which step did the logs of two runs part, in which quantity, and how fast does the gap grow?"""
