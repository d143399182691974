"""Missing positives: simulation, evaluation and repair."""
