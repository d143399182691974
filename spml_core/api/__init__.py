"""The calls that the manual shows, joined in `Lab`."""
