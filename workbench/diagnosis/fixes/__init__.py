"""What makes it repeat, and at what cost?"""
