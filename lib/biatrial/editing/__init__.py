"""Tools that carry a person's few strokes through a label. None changes what the person drew."""
