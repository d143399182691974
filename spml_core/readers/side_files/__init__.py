"""Files that add to a dataset: captions, clicks, frequencies and single positives."""
