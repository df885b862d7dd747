"""The annotation loop: drafting, choosing the next scan, and learning from corrections."""
