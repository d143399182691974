"""Plotly figures of a table."""
