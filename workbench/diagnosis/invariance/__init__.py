"""Does a row's result depend on the batch around it, or on where that lies in memory?"""
