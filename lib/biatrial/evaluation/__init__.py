"""Metrics, plausibility checks and results tables."""
