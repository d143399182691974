"""The parts of the Label sets page."""
