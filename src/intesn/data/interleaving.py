"""Rows of numbers that hold several channels in turn, as in ``x y z x y z``."""

import numpy as np

from intesn.data.ambiguity import AmbiguityError, Reading
from intesn.data.layout import Hints, Layout
from intesn.errors import Option, require
from intesn.numeric import Floats

MAX_DETECTED_CHANNELS = 12
MIN_STEPS = 4
# The mean difference at a lag of one frame, relative to that at every shorter lag.
MAX_DIFFERENCE_RATIO = 0.4


def deinterleave(matrix: Floats, layout: Layout, hints: Hints) -> Floats:
    """Return each row of ``matrix`` as a series, in an array of ``(rows, time, channels)``.

    Without ``layout.interleaved``, rows that look interleaved raise ``AmbiguityError``.
    """
    channel_count = layout.interleaved or hints.training_layout.interleaved
    if not (channel_count or hints.channel_count) and (period := _detect_period(matrix)):
        raise AmbiguityError(
            f"the values of each row repeat a pattern of {period}",
            Reading(f"{period} interleaved channels", interleaved=period),
            Reading("one channel", interleaved=1),
        )
    require(
        matrix.shape[1] % (channel_count or 1) == 0,
        "a row has {:,} values, which is not a multiple of {}",
        matrix.shape[1],
        Option("interleaved", channel_count),
    )
    return matrix.reshape(len(matrix), -1, channel_count or 1)


def _detect_period(matrix: Floats) -> int | None:
    """Return the lag at which values are far closer than at any shorter lag, in nearly all rows."""
    sample = np.asarray(matrix[:: len(matrix) // 64 + 1, :1024], np.float64)
    lags = range(1, min(MAX_DETECTED_CHANNELS, matrix.shape[1] // MIN_STEPS) + 1)
    differences = [np.nansum(np.abs(sample[:, lag:] - sample[:, :-lag]), axis=1) for lag in lags]
    for lag in lags[1:]:
        is_closer = differences[lag - 1] < MAX_DIFFERENCE_RATIO * np.min(differences[: lag - 1], 0)
        if matrix.shape[1] % lag == 0 and is_closer.mean() >= 0.9:
            return lag
    return None
