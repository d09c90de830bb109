"""How well a model agrees with people, and how it stands up to tricks."""
