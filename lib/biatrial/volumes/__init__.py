"""Volumes with their geometry, label schemes, and the files that hold them."""
