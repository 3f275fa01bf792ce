"""The rule for NaN in a series: trailing steps are padding, and other values are forward-filled."""

from collections.abc import Callable, Sequence

import numpy as np

from intesn import limits
from intesn.errors import InputError, require
from intesn.numeric import Floats


def check_channel_count(channel_count: int) -> None:
    require(
        channel_count <= limits.CHANNELS,
        f"the data has {channel_count:,} channels, and the limit is {limits.CHANNELS:,}; "
        "a series is (time, channels), so the axes may be swapped",
    )


def fill_missing_values(
    recordings: Sequence[Floats],
    channel_names: Sequence[str] | None = None,
    format_location: Callable[[int], str] = lambda index: f"case {index + 1}",
) -> tuple[list[Floats], int]:
    """Return the series without padding, and the number of values that were filled in place.

    A missing value takes the previous value of its channel, or at the start the first value.
    """
    require(len(recordings), "it holds no data")
    check_channel_count(recordings[0].shape[1])
    series, filled_count = list(recordings), 0
    for index, values in enumerate(series):
        missing = np.isnan(values)
        if missing.any() or not values.size:
            require(not missing.all(), f"{format_location(index)} has no values")
            length = len(values) - int(missing[::-1].all(axis=1).argmin())
            series[index], missing = values[:length], missing[:length]
            filled_count += int(missing.sum())
            for channel in np.flatnonzero(missing.any(axis=0)):
                name = repr(channel_names[channel]) if channel_names else channel + 1
                present = ~missing[:, channel]
                require(present.any(), f"{format_location(index)} has no values in channel {name}")
                sources = np.where(present, np.arange(length), present.argmax())
                values[:length, channel] = values[np.maximum.accumulate(sources), channel]
        if len(series[index]) > limits.SERIES_LENGTH:
            raise InputError(
                f"{format_location(index)} has {len(series[index]):,} steps, and the limit is "
                f"{limits.SERIES_LENGTH:,}; split it into several recordings",
            )
    return series, filled_count


def fill_piece(piece: Floats, previous: Floats, channel_names: Sequence[str] | None) -> Floats:
    """Forward-fill a piece of a longer series, in which NaN is never padding.

    ``previous`` holds the step before the piece, and is empty at the start of the series.
    """
    if not np.isnan(piece).any():
        return piece
    (filled,), _ = fill_missing_values([np.r_[previous, piece]], channel_names)
    padding = [(0, len(previous) + len(piece) - len(filled)), (0, 0)]
    return np.pad(filled, padding, "edge")[len(previous) :]
