"""The charts of the missing-label experiments."""
