"""The interface between a host and a circuit: designs, registers and word formats."""
