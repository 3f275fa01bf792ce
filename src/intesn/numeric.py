"""Array types, and integer arithmetic on bit widths."""

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.integer]
Floats = NDArray[np.float64]
Numbers = NDArray[np.number]
Mask = NDArray[np.bool_]


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def count_index_bits(count: int) -> int:
    """Return the width of an index into ``count`` items."""
    return (count - 1).bit_length()


def get_signed_range(bits: int) -> tuple[int, int]:
    """Return the lowest and the highest two's complement value of width ``bits``."""
    return -(1 << bits - 1), (1 << bits - 1) - 1


def count_signed_bits(low: int, high: int) -> int:
    """Return the two's complement width that holds ``low`` to ``high``."""
    return max(high, ~low, 0).bit_length() + 1
