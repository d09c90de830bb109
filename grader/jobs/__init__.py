"""Whole jobs over a file, a folder or a cluster."""
