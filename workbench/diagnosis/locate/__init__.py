"""On which line do runs first differ?"""
