"""What is stored: one SQLite file, and array files beside it."""
