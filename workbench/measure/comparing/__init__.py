"""How do two outputs, checkpoints, folders or saved studies differ?"""
