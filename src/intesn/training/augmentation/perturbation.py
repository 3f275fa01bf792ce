"""Perturbations of training series: large ones for a detector, and small ones for distillation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from intesn.numeric import Floats, Integers
from intesn.training.augmentation import Augmenter, WindowAugmenter, compute_covariance_factor

Distortion = Enum("Distortion", "DRIFT CORRELATED_DRIFT TIME_WARP GAIN CROSSTALK NOISE ROTATION")


@dataclass(frozen=True, kw_only=True)
class DistortionAugmenter(WindowAugmenter):
    """Yields a variant of each series that has a different shape or texture."""

    strength: tuple[float, float] = 0.3, 1.2  # In standard deviations of the channels.
    time_warp: float = 0.3  # A fraction of the length, at strength 1.
    harmonic_counts: tuple[int, ...] = 1, 3, 8  # A curve with one harmonic is a constant.

    def augment_series(
        self, samples: Sequence[Integers], rng: np.random.Generator
    ) -> Iterator[Integers]:
        kinds = rng.permutation(np.arange(len(samples)) % len(Distortion))
        factor = compute_covariance_factor(samples)
        for kind, series in zip(kinds, samples, strict=True):
            values = self._prepend_context(series)
            distorted = self._perturb_series(values, list(Distortion)[kind], factor, rng)
            yield self._to_window(distorted, len(series))

    def _perturb_series(
        self, series: Floats, kind: Distortion, factor: Floats, rng: np.random.Generator
    ) -> Any:
        mean, std = series.mean(axis=0), np.linalg.norm(factor, axis=0)
        positions, channel_count = np.linspace(0, 1, len(series)), series.shape[1]

        def draw_curves(curve_count: int = channel_count, harmonic_count: int = 0) -> Any:
            orders = np.arange(harmonic_count or rng.choice(self.harmonic_counts))
            basis = np.cos(np.pi * np.outer(positions, orders)) / np.sqrt(1 + orders)
            amplitude = rng.uniform(*self.strength) / np.sqrt(np.sum(0.5 / (1 + orders)))
            return amplitude * basis @ rng.normal(size=(len(orders), curve_count))

        match kind:
            case Distortion.DRIFT:
                return series + draw_curves() * std
            case Distortion.CORRELATED_DRIFT:
                return series + draw_curves() @ factor
            case Distortion.TIME_WARP:
                warp = self.time_warp * draw_curves(1, 4)[:, 0]
                return _resample_series(series, positions + warp)
            case Distortion.GAIN:
                return mean + (series - mean) * np.exp(draw_curves())
            case Distortion.CROSSTALK:
                coupling = rng.uniform(*self.strength) * rng.normal(size=factor.shape)
                return series + (series - mean) / std @ (coupling / np.sqrt(channel_count)) * std
            case Distortion.NOISE:
                amplitude = rng.uniform(*self.strength) / 2 * std
                return series + amplitude * rng.normal(size=series.shape)
        return np.roll(series, rng.integers(len(series)), axis=0)[:: rng.choice([-1, 1])]


@dataclass(frozen=True, kw_only=True)
class MixupAugmenter(Augmenter):
    """Yields ``count`` time-warped, rescaled series, half of them mixed with another series."""

    count: int
    warp_std: float = 0.02  # A fraction of the length, as is shift_std.
    shift_std: float = 0.01
    log_gain_std: float = 0.1

    def augment_series(
        self, samples: Sequence[Integers], rng: np.random.Generator
    ) -> Iterator[Integers]:
        orders = np.arange(1, 4)
        for pair in rng.integers(len(samples), size=(self.count, 2)):
            positions = np.linspace(0, 1, len(samples[pair[0]]))
            basis = np.sin(np.pi * np.outer(orders, positions))
            positions += rng.normal(0, self.warp_std / orders) @ basis
            positions += rng.normal(0, self.shift_std)
            series, other = (_resample_series(samples[index], positions) for index in pair)
            mixed = series + (other - series.astype(np.float64)) * max(rng.uniform(-0.5, 0.5), 0)
            mean, gain = mixed.mean(axis=0), np.exp(rng.normal(0, self.log_gain_std))
            yield self._quantise_values(mean + (mixed - mean) * gain)


def _resample_series(series: Floats | Integers, positions: Floats) -> Any:
    """Return the steps nearest to ``positions``, where 0 is the first step and 1 the last."""
    return series[np.rint(positions.clip(0, 1) * (len(series) - 1)).astype(int)]
