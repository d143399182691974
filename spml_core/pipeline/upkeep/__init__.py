"""Looking after a workspace: its trash, its damaged files and its jobs."""
