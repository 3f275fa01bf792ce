"""The format of a sensor's raw integers, and their relation to the data's units."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from intesn.errors import InputError, require
from intesn.network.fields import validate_int_field
from intesn.numeric import Floats, get_signed_range

MAX_SCALE = 1e100
MIN_COUNT_RANGE = 8  # Data that spans fewer counts than this has the wrong scale.


@dataclass(frozen=True, init=False)
class Counts:
    """A sensor's format: ``count = round(value * scale + zero)``, for a value in the data's units.

    An omitted argument is inferred from the data, or taken from the model.

    Args:
        scale: The counts per unit, such as 4096 per g: one number, or one for each channel.
        zero: The count for a value of zero: one number, or one for each channel.
        bits: The width of a count.
        unsigned: Whether counts are unsigned instead of two's complement.

    >>> import intesn
    >>> intesn.Counts(scale=4096, zero=2048, bits=12, unsigned=True).range
    (0, 4095)
    """

    scale: tuple[float, ...]
    zero: tuple[float, ...]
    bits: int | None
    unsigned: bool | None

    def __init__(
        self,
        scale: ArrayLike = (),
        zero: ArrayLike = (),
        bits: int | None = None,
        unsigned: bool | None = None,
    ) -> None:
        object.__setattr__(self, "scale", _parse_numbers("scale", scale))
        object.__setattr__(self, "zero", _parse_numbers("zero", zero))
        object.__setattr__(self, "bits", bits)
        object.__setattr__(self, "unsigned", unsigned)
        require(
            all(1 / MAX_SCALE < factor < MAX_SCALE for factor in self.scale),
            f"the input scale must be above 0, not {scale!r}",
        )
        require(unsigned in (None, True, False), f"unsigned must be a bool, not {unsigned!r}")
        if bits is not None:
            validate_int_field(self, "bits", 1, 32)

    @property
    def range(self) -> tuple[int, int]:
        """The lowest and the highest count."""
        assert self.bits
        return (0, (1 << self.bits) - 1) if self.unsigned else get_signed_range(self.bits)

    @property
    def middle(self) -> int:
        """The count at the middle of the range."""
        return (sum(self.range) + 1) // 2

    def get_scaling(self, channels: int) -> tuple[Floats, Floats]:
        """Return the scale and the zero of each channel."""
        for name, values in ("scale", self.scale), ("zero", self.zero):
            require(
                len(values) in (0, 1, channels),
                f"the input {name} has {len(values)} values for {channels} channels",
            )
        return np.resize(self.scale or 1.0, channels), np.resize(self.zero or 0.0, channels)

    def __str__(self) -> str:
        low, high = self.range
        encoding = "unsigned" if self.unsigned else "two's complement"
        return f"{self.bits}-bit {encoding} counts, {low:,} to {high:,}"


def _parse_numbers(name: str, argument: object) -> tuple[float, ...]:
    try:
        values = np.atleast_1d(np.asarray(argument, np.float64))
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if values.ndim != 1 or not np.isfinite(values).all():
        raise InputError(f"the input {name} must be a number, or one per channel, not {argument!r}")
    return tuple(values.tolist())
