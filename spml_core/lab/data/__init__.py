"""Getting datasets, photographs and features in."""
