"""From a model bundle and some answers to probabilities. Needs no torch."""
