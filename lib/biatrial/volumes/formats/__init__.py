"""One module for each file format. Geometry is read as ITK reads it, to overlay in 3D Slicer."""
