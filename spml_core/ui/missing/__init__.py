"""The sections of the Missing labels page."""
