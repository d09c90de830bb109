"""Grade short written answers offline."""
