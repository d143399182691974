"""How does a method that was trained elsewhere compare? Arrays go out, and scores come in."""
