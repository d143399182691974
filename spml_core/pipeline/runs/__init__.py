"""Training runs: they are planned (`planning`), trained (`job`, `groups`) and read (`records`)."""
