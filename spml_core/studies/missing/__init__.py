"""What do missing positives do to a model, and what repairs it?"""
