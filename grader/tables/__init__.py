"""Tables in and out of files. Nothing here knows what a question is."""
