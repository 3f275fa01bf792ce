"""Constructors of taps and codes: the paper's item memories, the ramp, and taps fitted to data.

A ``seed`` is anything that ``numpy.random.default_rng`` accepts, including a generator.
"""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from intesn.errors import require
from intesn.network import RampCode, TableCode, Tap
from intesn.numeric import Floats, Integers
from intesn.training.scaling import compute_robust_range

Seed = int | np.random.Generator | None
Combine = Literal["sum", "sign"]

_CHEAP_GAINS = (8, 9, 10, 12, 16)  # A gain with at most two set bits costs one adder.
MAX_TAPS = 64  # A tap costs about 50 LUTs.
SAMPLED_STEPS = 4096


def spanning_tap(low: float, high: float, levels: int, *, channel: int = 0, lag: int = 0) -> Tap:
    """Return a tap whose levels cover ``low`` to ``high``, or up to a third more."""
    require(high > low, f"high must be greater than low; got low={low}, high={high}")
    slope = levels / (high - low)
    shift = 3 - math.floor(math.log2(slope))
    gain = max(gain for gain in _CHEAP_GAINS if gain <= slope * 2.0**shift + 1e-9)
    while shift < 0 or (shift > 0 and gain % 2 == 0):
        gain, shift = (gain * 2, shift + 1) if shift < 0 else (gain // 2, shift - 1)
    offset = round((low + high - levels * 2**shift / gain) / 2)
    return Tap(channel=channel, lag=lag, offset=offset, gain=gain, shift=shift)


def bipolar_code(
    neurons: int,
    levels: int,
    *,
    taps: int = 1,
    balanced: bool = False,
    combine: Combine = "sum",
    seed: Seed = 0,
) -> TableCode:
    """Return an independent random bipolar vector for each level, which suits tokens.

    If ``balanced``, each neuron has +1 for half of the levels, so that its state does not drift.
    """
    rng = np.random.default_rng(seed)
    if balanced:
        alternating = _draw_signs(rng, taps, 1, neurons) * (-1) ** np.arange(levels)[:, None]
        return TableCode(table=rng.permuted(alternating, axis=1), combine=combine)
    return TableCode(table=_draw_signs(rng, taps, levels, neurons), combine=combine)


def linear_code(
    neurons: int, levels: int, *, taps: int = 1, combine: Combine = "sum", seed: Seed = 0
) -> TableCode:
    """Return bipolar vectors whose dot product falls linearly, to zero between the end levels."""
    rng = np.random.default_rng(seed)
    flipped = _draw_nested_masks(rng, taps, np.linspace(0, 0.5, levels), neurons)
    return TableCode(table=_draw_signs(rng, taps, 1, neurons) * (1 - 2 * flipped), combine=combine)


def scatter_code(
    neurons: int,
    levels: int,
    *,
    flip: float,
    taps: int = 1,
    combine: Combine = "sum",
    seed: Seed = 0,
) -> TableCode:
    """Return bipolar vectors whose elements flip with probability ``flip`` from level to level."""
    require(0 <= flip <= 1, f"flip must be from 0 to 1, not {flip}")
    rng = np.random.default_rng(seed)
    flips = np.stack([rng.random((levels, neurons), np.float32) < flip for _ in range(taps)])
    flipped = np.logical_xor.accumulate(flips, axis=1).astype(np.int8)
    return TableCode(table=_draw_signs(rng, taps, 1, neurons) * (1 - 2 * flipped), combine=combine)


def punctured_code(
    neurons: int, levels: int, *, taps: int = 1, combine: Combine = "sum", seed: Seed = 0
) -> TableCode:
    """Return a bipolar vector with elements zeroed: all at the lowest level, none at the top."""
    rng = np.random.default_rng(seed)
    masks = _draw_nested_masks(rng, taps, np.linspace(0, 1, levels), neurons)
    return TableCode(table=_draw_signs(rng, taps, 1, neurons) * masks, combine=combine)


def thermometer_code(neurons: int, levels: int, *, taps: int = 1, seed: Seed = 0) -> RampCode:
    """Return a code in which each neuron compares one tap with a threshold, giving +1 or -1."""
    return ramp_code(neurons, levels, taps=taps, amplitude=1, shift=0, seed=seed)


def ramp_code(
    neurons: int, levels: int, *, taps: int = 1, amplitude: int, shift: int, seed: Seed = 0
) -> RampCode:
    """Return a thermometer code whose edges are ramps of ``amplitude << shift`` levels.

    Signs are random and thresholds are shuffled, or adjacent neurons would add up and saturate.
    """
    rng = np.random.default_rng(seed)
    sign = _draw_signs(rng, neurons).astype(np.int64)
    threshold = rng.permutation(neurons) * max(levels - 1, 1) // neurons
    pattern = rng.permutation(np.arange(min(neurons, taps * 8 if taps > 1 else 1)) % taps)
    offset = (1 << shift >> 1) - sign * (2 * threshold + 1)
    return RampCode(tap=pattern, sign=sign, offset=offset, shift=shift, amplitude=amplitude)


def build_ramp_code(
    tap_indices: Integers, thresholds: Floats, sign: Integers, shift: int, amplitude: int
) -> RampCode:
    """Return the ramps that cross zero at the levels ``thresholds``."""
    offset = np.rint((2**shift - 1) / 2 - 2 * sign * thresholds).astype(np.int64)
    return RampCode(tap=tap_indices, sign=sign, offset=offset, shift=shift, amplitude=amplitude)


def _draw_signs(rng: np.random.Generator, *shape: int) -> Integers:
    return 2 * rng.integers(2, size=shape, dtype=np.int8) - 1


def _draw_nested_masks(
    rng: np.random.Generator, tap_count: int, fractions: Floats, neurons: int
) -> Integers:
    """Return ``(taps, levels, neurons)`` masks that each select a level's fraction of neurons."""
    rank = rng.permuted(np.tile(np.arange(neurons), (tap_count, 1, 1)), axis=2)
    return np.asarray(rank < np.rint(fractions * neurons)[:, None], np.int8)


class TapSampler:
    """Evaluates and fits taps on a random subset of the training steps."""

    def __init__(self, samples: Sequence[Integers], rng: np.random.Generator) -> None:
        self._values = np.concatenate(samples)
        lengths = np.array(list(map(len, samples)))
        ends = np.cumsum(lengths)
        self._steps = rng.choice(ends[-1], min(SAMPLED_STEPS, ends[-1]), replace=False)
        self._starts = (ends - lengths)[ends.searchsorted(self._steps, "right")]

    def read_values(self, channel: int, lag: int) -> Integers:
        """Return the channel's samples, or their differences over ``lag`` steps."""
        column = self._values[:, channel]
        values: Integers = column[self._steps].astype(np.int64)
        return values - column[np.maximum(self._steps - lag, self._starts)] if lag else values

    def fit_tap(
        self,
        channel: int,
        lag: int,
        levels: int,
        range_factor: float,
        tail: float,
        *,
        skip_mode: bool = False,
    ) -> Tap:
        """Return a tap that covers ``range_factor`` times the robust range of its values.

        ``skip_mode`` ignores the most frequent value, such as padding, if there are others.
        """
        values = self.read_values(channel, lag)
        if skip_mode and np.ptp(values):
            distinct, frequencies = np.unique(values, return_counts=True)
            values = values[values != distinct[frequencies.argmax()]]
        low, high = compute_robust_range(values, tail)
        centre, radius = (low + high) / 2, (high - low + 1) * range_factor / 2
        return spanning_tap(centre - radius, centre + radius, levels, channel=channel, lag=lag)

    def compute_levels(self, taps: Sequence[Tap], levels: int) -> Integers:
        """Return the level of each tap at each sampled step, as ``(taps, steps)``."""
        centred = (self.read_values(tap.channel, tap.lag) - tap.offset for tap in taps)
        rows = [values * tap.gain >> tap.shift for values, tap in zip(centred, taps, strict=True)]
        return np.asarray(np.clip(rows, 0, levels - 1))
