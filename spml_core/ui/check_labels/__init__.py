"""The sections of the Check labels page."""
