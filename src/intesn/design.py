"""The public name of ``Design``."""

from intesn.hardware.design import Design

__all__ = ["Design"]
