"""Recipes, sampling, the loss and the one trainer."""
