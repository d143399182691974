"""Linear heads on frozen features: losses, protocols and the engine."""
