"""Turning files into values for every reader: folders, zips, text, tables, JSON and XML."""
