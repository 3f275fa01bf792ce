"""The host's part of a network: the user's units, labels and columns. None is in the circuit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from intesn import limits
from intesn.errors import require
from intesn.network.counts import Counts
from intesn.network.fields import (
    set_read_only_field,
    validate_float_array_field,
    validate_int_field,
)
from intesn.network.window import map_recordings
from intesn.numeric import Floats, Integers, get_signed_range

BATCH_VALUES = 1 << 18


@dataclass(frozen=True, kw_only=True, eq=False)
class Inputs:
    """``sample = round((value - offset) * gain)`` for each channel.

    Attributes:
        centre, half_range: The expected range of a series' mean, for drift detection.
        min_deviation, max_deviation: The expected range of a series' standard deviation.
        counts: The sensor's format, if a sample is a count minus the middle of its range.
        robust_range: The minimum and the maximum training values without outliers, as two rows.
    """

    offset: Floats
    gain: Floats
    centre: Floats
    half_range: Floats
    names: tuple[str, ...] | None = None
    min_deviation: Floats | None = None
    max_deviation: Floats | None = None
    counts: Counts | None = None
    robust_range: Floats | None = None

    def __post_init__(self) -> None:
        channel_count = np.size(self.offset)
        if self.counts is not None:
            require(isinstance(self.counts, Counts) and self.counts.bits, "counts must have bits")
            self.counts.get_scaling(channel_count)
        for name in "offset", "gain", "centre", "half_range":
            validate_float_array_field(self, name, channel_count)
        if self.min_deviation is not None or self.max_deviation is not None:
            for name in "min_deviation", "max_deviation":
                validate_float_array_field(self, name, channel_count)
        if self.robust_range is not None:
            validate_float_array_field(self, "robust_range", 2, channel_count)
        if self.names is not None:
            object.__setattr__(self, "names", tuple(map(str, self.names)))
            require(
                len(self.names) == channel_count,
                f"there must be {channel_count} channel names, not {len(self.names)}",
            )


def quantise_values(values: Floats, inputs: Inputs | None, bits: int) -> Integers:
    """Scale ``(time, channels)`` values by ``inputs``, round them, and clip them to ``bits``."""
    if inputs is not None:
        with np.errstate(over="ignore"):
            values = (values - inputs.offset) * inputs.gain
    return np.rint(values).clip(*get_signed_range(bits)).astype(np.int32)


def quantise_series(inputs: Inputs | None, bits: int, series: Sequence[Floats]) -> list[Integers]:
    """Return the samples of each series. Windows keep their offsets in their recordings."""
    return map_recordings(partial(_quantise_in_batches, inputs, bits), series)


def _quantise_in_batches(
    inputs: Inputs | None, bits: int, series: Sequence[Floats]
) -> list[Integers]:
    batch_size = max(BATCH_VALUES // max(values.size for values in series), 1)
    samples: list[Integers] = []
    for first in range(0, len(series), batch_size):
        batch = series[first : first + batch_size]
        joined = quantise_values(np.concatenate(batch), inputs, bits)
        edges = accumulate(map(len, batch), initial=0)
        samples += [joined[start:end] for start, end in pairwise(edges)]
    return samples


@dataclass(frozen=True, kw_only=True, eq=False)
class Outputs:
    """``value = score * scale + offset`` for each output, with pooled scores taken per step.

    ``labels`` names the classes of a head, as numbers or text. If the classes are calibrated, their
    probabilities are ``softmax(inverse_temperature * value + log_odds)``.
    """

    scale: Floats
    offset: Floats
    labels: NDArray[Any] | None = None
    inverse_temperature: float = 1
    log_odds: Floats | None = None

    def __post_init__(self) -> None:
        for name in "scale", "offset":
            validate_float_array_field(self, name, np.size(self.scale))
        require(
            0 < self.inverse_temperature < np.inf,
            f"inverse_temperature must be above 0, not {self.inverse_temperature!r}",
        )
        if self.log_odds is not None:
            validate_float_array_field(self, "log_odds", np.size(self.scale))
        if self.labels is not None:
            labels = np.array(np.asarray(self.labels).tolist())
            require(
                labels.ndim == 1 and labels.dtype.kind in "biufU",
                f"labels must be a list of numbers or of text, not {labels!r}",
            )
            set_read_only_field(self, "labels", labels)


@dataclass(frozen=True, kw_only=True)
class TrainingFile:
    """How the training file was read, so that later files are read the same way.

    The fields in ``ROLES`` name columns, as those of ``Layout`` do. ``width`` is the column count,
    ``length`` is the series length if each row was a series, and ``options`` holds the other fields
    of ``Layout.REMEMBERED`` that are not at their defaults.
    """

    time: str | None = None
    case: str | None = None
    label: str | None = None
    group: str | None = None
    channels: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    width: int | None = None
    length: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)

    ROLES: ClassVar = "time", "case", "label", "group", "channels", "ignore"

    def __post_init__(self) -> None:
        for name in "time", "case", "label", "group":
            column = getattr(self, name)
            require(isinstance(column, str | int | None), f"{name} must be a name, not {column!r}")
        for name in "channels", "ignore":
            object.__setattr__(self, name, tuple(map(str, getattr(self, name))))
        require(isinstance(self.options, Mapping), "options must be a mapping")
        for name in "width", "length":
            if getattr(self, name) is not None:
                validate_int_field(self, name, 1, limits.DATA_FILE_BYTES)
