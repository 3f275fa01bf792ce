"""Simulating a synthesised netlist against the model."""
