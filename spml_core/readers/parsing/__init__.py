"""Bytes to values, for every reader: archives, encodings, JSON, tables and numbers."""
