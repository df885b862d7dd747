"""Labelled folders, the table of scans, and the layouts of public data sets."""
