"""Circuits, in Amaranth. They are independent of boards, files and tools."""
