"""From hearts to simulated LGE scans and phantoms."""
