"""Adding, downloading, updating and describing datasets."""
