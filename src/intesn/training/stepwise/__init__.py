"""Recipes for a result at every step, which is read from the state of a ring."""
