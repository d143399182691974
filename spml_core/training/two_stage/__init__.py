"""How the models that see regions are trained: once, and again with guesses at missing labels."""
