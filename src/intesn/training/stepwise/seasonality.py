"""Detection of a seasonal period from the autocorrelation of a series' first differences."""

from collections.abc import Sequence

import numpy as np

from intesn import limits
from intesn.numeric import Floats, Integers

MAX_STEPS, MAX_RECENT_LAG = 1 << 14, 24
# A period must explain MIN_GAIN of the variance, plus CHANCE_GAIN / length, which is what the best
# of many lags explains in white noise.
MIN_GAIN, CHANCE_GAIN = 0.02, 12


def find_seasonal_lags(samples: Sequence[Integers]) -> tuple[int, ...]:
    """Return the two lags whose difference is the change one period ago, or none."""
    changes = np.diff(max(samples, key=len)[-MAX_STEPS:].astype(np.float64), axis=0)
    if (max_period := min(len(changes) // 3, limits.LAG)) < 3:
        return ()
    changes -= changes.mean(axis=0)
    changes /= np.maximum(np.linalg.norm(changes, axis=0), 1e-9)
    power = np.abs(np.fft.rfft(changes, 2 * len(changes), axis=0)) ** 2
    correlation = np.fft.irfft(power.mean(axis=1))[: max_period + 1]
    correlation[: max(int(np.argmax(correlation < 0)), 2)] = 0
    # Multiples of the period peak about as high, so the first high peak is taken.
    start = int(np.argmax(correlation >= 0.8 * correlation.max()))
    if (period := start + int(correlation[start : start * 3 // 2 + 1].argmax())) < 2:
        return ()
    lags = list(range(1, min(period - 1, MAX_RECENT_LAG)))
    gain = _compute_residual(changes, lags, period)
    gain -= _compute_residual(changes, [*lags, period], period)
    return (period - 1, period) if gain > MIN_GAIN + CHANCE_GAIN / len(changes) else ()


def _compute_residual(changes: Floats, lags: list[int], start: int) -> float:
    """Return the residual sum of squares per channel of one autoregression for all channels."""
    targets = changes[start:].ravel()
    lagged = np.array([changes[start - lag : -lag] for lag in lags]).reshape(-1, len(targets))
    residuals = targets - np.linalg.lstsq(lagged.T, targets, rcond=None)[0] @ lagged
    return float(residuals @ residuals / changes.shape[1])
