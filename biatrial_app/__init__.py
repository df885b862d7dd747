"""The MONAI Label app: thin adapters over `biatrial`, for MONAI Label to load."""
