"""The operations that both front ends call."""
