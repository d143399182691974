"""The sections of the Results page."""
