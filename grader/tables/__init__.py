"""Tables in and out of files. Nothing here knows what a question is."""

HEAD_ROWS = 50
"""The header is looked for in this many rows."""
