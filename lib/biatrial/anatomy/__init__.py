"""What atria can be: the shape of a label's cavities and walls."""
