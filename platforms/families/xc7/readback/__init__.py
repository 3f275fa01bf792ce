"""Decoding of a bitstream into a circuit, for equivalence checking and static timing."""
