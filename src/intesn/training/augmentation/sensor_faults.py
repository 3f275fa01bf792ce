"""Fault injection: the output of a sensor that is stuck, noisy, overdriven or picking up hum."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import cycle, islice
from typing import Any

import numpy as np

from intesn.numeric import Floats, Integers
from intesn.training.augmentation import Augmenter, WindowAugmenter, compute_covariance_factor

Fault = Enum("Fault", "STUCK NOISE OVERDRIVE FULL_RANGE_NOISE HUM SQUARE_WAVE STUCK_CHANNEL")


@dataclass(frozen=True, kw_only=True)
class SensorFaultAugmenter(WindowAugmenter):
    """Yields ``count`` faulty series. It cycles through ``Fault``, with severity from 0 to 1."""

    count: int

    def augment_series(
        self, samples: Sequence[Integers], rng: np.random.Generator
    ) -> Iterator[Integers]:
        factor = compute_covariance_factor(samples)
        last_repeat = max((self.count - 1) // len(Fault), 1)
        sources = np.resize(rng.permutation(len(samples)), self.count).tolist()
        for index, source in enumerate(sources):
            series, repeat = self._prepend_context(samples[source]), index // len(Fault)
            fault = list(Fault)[index % len(Fault)]
            faulty = self._inject_fault(series, fault, repeat / last_repeat, factor, rng)
            if fault is Fault.STUCK_CHANNEL:
                healthy = np.arange(series.shape[1]) != repeat % series.shape[1]
                faulty[:, healthy] = series[:, healthy]
            yield self._to_window(faulty, len(samples[source]))

    def _inject_fault(
        self,
        series: Floats,
        fault: Fault,
        severity: float,
        factor: Floats,
        rng: np.random.Generator,
    ) -> Any:
        mean, rail = series.mean(axis=0), 2.0**self.input_bits

        def compute_amplitude(position: float) -> Any:
            """Map 0 to 1/50 of each channel's standard deviation, and 1 to 50 times it."""
            return np.maximum(np.linalg.norm(factor, axis=0) * 50 ** (2 * position - 1), 0.5)

        def draw_level() -> Any:
            return mean * (rng.random() < 0.7)

        def generate_sine() -> Any:
            period = 3 * max(len(series) / 12, 1) ** severity * rng.uniform(0.8, 1.2)
            phases = np.arange(len(series))[:, None] / period + rng.random(series.shape[1])
            return np.sin(2 * np.pi * phases)

        match fault:
            case Fault.NOISE:
                amplitude = compute_amplitude(severity + rng.uniform(-0.05, 0.05))
                return draw_level() + amplitude * rng.normal(size=series.shape)
            case Fault.FULL_RANGE_NOISE:
                amplitude = 2.0 ** (self.input_bits * severity - 0.5)
                return draw_level() + amplitude * rng.normal(size=series.shape)
            case Fault.OVERDRIVE:
                return mean + (series - mean) * 30 * 300**severity
            case Fault.HUM:
                amplitude = compute_amplitude(rng.uniform(0.4, 0.7))
                return draw_level() + amplitude * generate_sine()
            case Fault.SQUARE_WAVE:
                return np.sign(generate_sine()) * rail
        # A sensor sticks at zero, at either rail, or near one of its samples.
        if severity == 0:
            return np.zeros_like(series)
        if severity > 0.8:
            return np.full(series.shape, rail if severity > 0.9 else -rail)
        sample = series[rng.integers(len(series))]
        return np.zeros_like(series) + sample + 5 * severity * rng.normal(size=len(sample)) @ factor


@dataclass(frozen=True, kw_only=True)
class WordlikeFaultAugmenter(Augmenter):
    """Yields saturated clips and noise bursts, which resemble words behind gain control."""

    count: int
    max_overdrive: float = 100  # Relative to the gain that saturates half of a clip's samples.

    def augment_series(
        self, samples: Sequence[Integers], rng: np.random.Generator
    ) -> Iterator[Integers]:
        rail = (1 << self.input_bits - 1) - 1
        for clip in islice(cycle(samples), self.count):
            sound = clip - clip.mean(axis=0)
            gain = rail / (np.median(np.abs(sound)) + 0.5) * self.max_overdrive ** rng.random()
            yield self._quantise_values(gain * sound)
            yield self._quantise_values(rng.normal(0, rail ** rng.random(), sound.shape))
