"""From a label to the numbers, meshes and pictures that a study needs."""
