"""Does it vary, where, and by how much?"""
