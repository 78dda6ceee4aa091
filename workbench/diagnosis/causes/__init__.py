"""Why does it vary?"""
