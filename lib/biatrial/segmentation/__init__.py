"""Model folders and the two-stage pipeline that runs them."""
