"""Learning platforms: their exports in, and their gradebooks out."""
