"""Augmentation for a forecaster of levels: subsample time shifts, and level shifts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_interp_spline

from intesn.numeric import Floats, Integers
from intesn.training.augmentation import Augmenter


@dataclass(frozen=True, kw_only=True)
class SubsampleShiftAugmenter(Augmenter):
    """Yields each series as if it had been sampled a fraction of a step later.

    A continuous-time system passes through these states too, so they add examples of rare events.
    """

    fractions: tuple[float, ...] = 1 / 3, 2 / 3
    degree: int = 5
    log_floor: float = 0.02  # The offset of the minimum before a logarithm, relative to the range.

    def augment_series(
        self, samples: Sequence[Integers], rng: np.random.Generator
    ) -> Iterator[Integers]:
        for series in samples:
            if len(series) > 4 * self.degree:
                # The ends are dropped, since a spline is least accurate there.
                steps = np.arange(self.degree, len(series) - self.degree)
                times, channels = np.add.outer(self.fractions, steps), series.T.astype(np.float64)
                shifted = [self._interpolate_channel(channel, times) for channel in channels]
                yield from self._quantise_values(np.stack(shifted, axis=-1))

    def _interpolate_channel(self, values: Floats, times: Floats) -> Floats:
        """Evaluate a spline through the values, or through their logarithms if that is smoother."""
        steps, floor = np.arange(len(values)), values.min() - self.log_floor * np.ptp(values) - 1
        logs = np.log(values - floor)
        roughness = [np.diff(y, self.degree + 1).std() / (y.std() or 1) for y in (values, logs)]
        if roughness[0] <= roughness[1]:
            return np.asarray(make_interp_spline(steps, values, self.degree)(times))
        interpolated = make_interp_spline(steps, logs, self.degree)(times)
        return np.asarray(np.exp(interpolated.clip(max=logs.max() + 1)) + floor)


@dataclass(frozen=True, kw_only=True)
class LevelShiftAugmenter(Augmenter):
    """Yields segments of the longest series with constants added, in units of ``spans``.

    ``spans`` has a value for each channel. Any further columns repeat the channels, as targets do.
    """

    spans: Floats
    segment_steps: int
    min_shift: float
    max_shift: float = 3.4  # A sample's range is 3.5 spans on either side of the data.
    shift_count: int = 40  # In each direction.

    def augment_series(
        self, samples: Sequence[Integers], rng: np.random.Generator
    ) -> Iterator[Integers]:
        series, channels = max(samples, key=len), np.arange(len(self.spans))
        length = min(self.segment_steps, len(series))
        sizes = np.linspace(self.min_shift, self.max_shift, self.shift_count)
        for shifts in np.column_stack([rng.permutation([*sizes, *-sizes]) for _ in channels]):
            shifted = (rng.random(len(channels)) < 0.5) | (channels == rng.integers(len(channels)))
            segment = series[rng.integers(len(series) - length + 1) :][:length]
            offsets: Floats = np.resize(np.rint(shifts * self.spans * shifted), series.shape[1])
            yield self._quantise_values(segment + offsets)
