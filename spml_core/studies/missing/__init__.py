"""What missing positive labels do to a model, and how its scores can be repaired."""
