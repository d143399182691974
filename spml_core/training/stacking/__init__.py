"""The engine of `linear`: many layers on the same features, trained as one matrix."""
