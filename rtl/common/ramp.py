"""The sign of a ramp code, applied without an adder."""

import numpy as np
from amaranth import Cat, Value

from intesn.network import RampCode
from intesn.numeric import Integers


def compute_ramp_constants(code: RampCode) -> tuple[Integers, Integers]:
    """Return each neuron's falling flag, and its offset corrected for ``invert_level``."""
    falling = (code.sign < 0).astype(np.int32)
    return falling, code.offset + 2 * falling


def invert_level(level: Value, falling: Value) -> Value:
    """Return ``~level``, which is ``-level - 1``, if ``falling`` is high, or else ``level``."""
    return Cat(level ^ falling.replicate(len(level)), falling).as_signed()
