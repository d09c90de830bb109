"""Learning platforms' exports, reshaped into one row per answer."""
