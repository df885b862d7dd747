"""Building the starter model from public scans that are not LGE, and from phantoms."""
