"""Labelled folders and simulated scans."""
