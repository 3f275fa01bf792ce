"""The steps from a circuit to a bitstream that all FPGA families share."""
