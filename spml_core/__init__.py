"""See what incomplete and biased labels do to a multi-label model."""
