"""The `spml` command."""
