"""From probabilities to a decision: each row's score, status and matched reference."""
