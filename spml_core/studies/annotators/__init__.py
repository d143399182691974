"""Which bias do real people have?"""
