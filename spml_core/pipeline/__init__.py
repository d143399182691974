"""The steps from files to trained runs: add, update, draw labels, extract, train and repair."""
