"""Augmenters, which generate synthetic series from training series."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from intesn.network.units import quantise_values
from intesn.network.window import Window, get_recording_and_offset
from intesn.numeric import Floats, Integers


@dataclass(frozen=True)
class Augmenter(ABC):
    """A generator of series of ``input_bits`` bits. A subclass's fields are its hyperparameters."""

    input_bits: int

    @abstractmethod
    def augment_series(
        self, samples: Sequence[Integers], rng: np.random.Generator
    ) -> Iterator[Integers]:
        """Yield synthetic ``(time, channels)`` series that are derived from ``samples``."""

    def _quantise_values(self, values: Floats) -> Integers:
        return quantise_values(values, None, self.input_bits)


@dataclass(frozen=True)
class WindowAugmenter(Augmenter):
    """Also alters the ``context_steps`` before a window, on which its counts depend."""

    context_steps: int = 0

    def _prepend_context(self, series: Integers) -> Floats:
        recording, start = get_recording_and_offset(series)
        first = max(start - self.context_steps, 0)
        return np.array(recording[first : start + len(series)], np.float64)

    def _to_window(self, values: Floats, length: int) -> Integers:
        return Window.cut(self._quantise_values(values), len(values) - length, length)


def compute_covariance_factor(samples: Sequence[Integers], max_series: int = 64) -> Floats:
    """Return the matrix that gives white noise the covariance of the channels."""
    subset = samples[:: max(len(samples) // max_series, 1)]
    covariance = np.atleast_2d(np.cov(np.concatenate(subset).T, ddof=0))
    values, vectors = np.linalg.eigh(covariance + np.eye(len(covariance)) / 4)
    return np.asarray((vectors * np.sqrt(values.clip(0))).T)
