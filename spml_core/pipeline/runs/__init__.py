"""How a run comes to be: planned (`planning`, `grid`), trained (`job`), and stored (`records`)."""
