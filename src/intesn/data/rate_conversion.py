"""Changing the sample rate of a uniformly sampled series, through an anti-aliasing filter."""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from typing import Any, TypeVar

import numpy as np

from intesn.data.chunked import ChunkedSeries, iter_chunks
from intesn.data.labels import are_integers
from intesn.errors import InputError
from intesn.numeric import Floats, ceil_div

Series = TypeVar("Series", Floats, ChunkedSeries)

# The filters' half-widths, in periods of the lower rate. The second is also a stream's latency.
CONVERSION_RADIUS, INTERPOLATION_RADIUS = 24, 8
OVERSAMPLING = 8  # Linear interpolation is within 2% on a signal that is oversampled this much.
MAX_DENOMINATOR = 1000  # Ratios of standard audio rates are exact, and others within 0.05%.
CHUNK_STEPS = 1 << 18


def convert_rate(series: Series, from_rate: float, to_rate: float) -> Series:
    """Resample a ``(time, channels)`` series. Integer values stay integers."""
    max_denominator = MAX_DENOMINATOR * math.ceil(from_rate / to_rate)
    up, down = Fraction(to_rate / from_rate).limit_denominator(max_denominator).as_integer_ratio()
    if up == down:
        return series
    shape = ceil_div(len(series) * up, down), series.shape[1]
    converted = ChunkedSeries(shape, partial(_iter_converted_chunks, series, up, down))
    return converted if isinstance(series, ChunkedSeries) else np.asarray(converted)


def _iter_converted_chunks(series: Floats | ChunkedSeries, up: int, down: int) -> Iterator[Floats]:
    """Filter each chunk with a margin on both sides, so that chunk boundaries have no effect."""
    taps = _design_low_pass(up, max(up, down), CONVERSION_RADIUS)
    # In multiples of `down`, a buffer always starts on an output sample.
    margin = down * math.ceil(len(taps) / 2 / up / down)
    buffer, remaining_steps = np.empty((0, series.shape[1])), len(series)
    for chunk in iter_chunks(series, CHUNK_STEPS):
        remaining_steps -= len(chunk)
        padding = 0 if len(buffer) else margin, 0 if remaining_steps else margin
        buffer = np.concatenate([buffer, np.pad(chunk, [padding, (0, 0)], "edge")])
        step_count = len(buffer) - 2 * margin
        step_count -= step_count % down if remaining_steps else 0
        if step_count > 0:
            output = _import_signal().resample_poly(buffer, up, down, window=taps)
            output = output[margin * up // down :][: ceil_div(step_count * up, down)]
            yield np.rint(output) if are_integers(buffer) else output
            buffer = buffer[step_count:]


def sample_band_limited(series: Floats, positions: Floats, stride: float) -> Floats:
    """Return ``series`` at fractional row ``positions`` that are ``stride`` rows apart."""
    period = max(round(stride, 3), 1)
    up, margin = math.ceil(OVERSAMPLING / period), math.ceil(INTERPOLATION_RADIUS * period)
    taps = _design_low_pass(up, up * period, INTERPOLATION_RADIUS)
    columns = []
    for channel in series.T:
        dense = _import_signal().resample_poly(np.pad(channel, margin, "edge"), up, 1, window=taps)
        if up == 1:  # resample_poly does not filter at a ratio of 1.
            dense = _import_signal().convolve(dense, taps, "same", "direct")
        columns.append(np.interp((positions + margin) * up, np.arange(len(dense)), dense))
    return np.column_stack(columns)


def _design_low_pass(up: int, period: float, radius: int) -> Floats:
    """Return a windowed sinc for a signal upsampled by ``up``, with zeros ``period`` taps apart."""
    tap_count = 2 * int(radius * period) + 1
    taps: Floats = _import_signal().firwin(tap_count, 1 / period, window=("kaiser", 6.0))
    # Every phase gets exactly the same gain at DC, or a large offset would become a ripple.
    phases = np.arange(tap_count) % up
    return taps / (up * np.bincount(phases, taps)[phases])


def _import_signal() -> Any:
    try:
        from scipy import signal
    except ModuleNotFoundError as error:
        raise InputError("resampling it needs scipy: pip install scipy") from error
    return signal
