"""Biases on a stored dataset: probabilities, label sets, and the study of annotators."""
