"""The parts that the dashboard's pages are laid out from."""
