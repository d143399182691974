"""A folder for each question, with its operations, its result type, its figures and its job."""
