"""Models on frozen features, with their losses and protocols."""
