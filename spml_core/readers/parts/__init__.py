"""What every reader returns, and the steps that turn it into a Dataset."""
