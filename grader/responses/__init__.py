"""Students' answers, read from any layout into one row per answer."""
