"""Background work: the queue, its worker, and the tasks that it runs."""
