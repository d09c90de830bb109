"""Fitting a model to graded answers."""
