"""Recipes for one result per series or window, which is read from pooled counts."""
