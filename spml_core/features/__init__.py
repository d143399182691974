"""Photographs to feature vectors."""
