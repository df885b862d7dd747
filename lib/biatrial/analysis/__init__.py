"""Scores and measurements of labels."""
