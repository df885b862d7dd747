"""MONAI Label 0.8.5's wire protocol, as 3D Slicer and the Python client speak it."""
