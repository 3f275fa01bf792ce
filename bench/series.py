"""The series that generators and forecasters are measured on, and their errors."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from sklearn.linear_model import RidgeCV

from intesn.numeric import Floats

DELAY = 17
SUBSTEPS = 10
TRANSIENT_STEPS = 500


def generate_mackey_glass(length: int, seed: int = 0) -> Floats:
    """Sample ``tanh(y - 1)`` at integer times, for ``y' = 0.2 y(t-17) / (1 + y(t-17)^10) - 0.1 y``.

    The solver takes Euler steps of 0.1 from a random history near 1.2, and drops the transient.
    """
    lag = DELAY * SUBSTEPS
    y = list(1.2 + 0.2 * (np.random.default_rng(seed).random(lag + 1) - 0.5))
    for _ in range((length + TRANSIENT_STEPS) * SUBSTEPS):
        past = y[-1 - lag]
        y.append(y[-1] + (0.2 * past / (1 + past**10) - 0.1 * y[-1]) / SUBSTEPS)
    return np.asarray(np.tanh(np.array(y[lag + 1 :: SUBSTEPS][TRANSIENT_STEPS:]) - 1))


def compute_nrmse(predicted: ArrayLike, y_true: ArrayLike, series: ArrayLike) -> float:
    """Return the root mean square error, in standard deviations of the whole ``series``."""
    return float(np.sqrt(np.mean(np.subtract(predicted, y_true) ** 2)) / np.asarray(series).std())


def generate_narma10(length: int, seed: int = 0) -> tuple[Floats, Floats]:
    """Return the input ``u``, uniform in 0..0.5, and the output of Atiya and Parlos's system.

    ``y[t+1] = 0.3 y[t] + 0.05 y[t] (y[t] + ... + y[t-9]) + 1.5 u[t-9] u[t] + 0.1``. Some inputs
    make it diverge, and are drawn again.
    """
    rng = np.random.default_rng(seed)
    while True:
        u, y = rng.uniform(0, 0.5, length), np.zeros(length)
        for t in range(9, length - 1):
            recent = y[t - 9 : t + 1].sum()
            y[t + 1] = min(0.3 * y[t] + 0.05 * y[t] * recent + 1.5 * u[t - 9] * u[t] + 0.1, 10)
        if y.max() < 10:
            return u, y


def compute_error_ratios(predicted: Floats, series: Floats) -> tuple[float, float]:
    """Return the last fifth's RMSE relative to a ridge autoregression and to persistence.

    ``predicted[t]`` forecasts ``series[t + 1]``. The autoregression has up to 24 lags, and an alpha
    chosen by leave-one-out error on the first four fifths.
    """
    split_index = len(series) * 4 // 5
    lag_count, values = (
        min(24, split_index // 4),
        (series - series[:split_index].mean()) / series[:split_index].std(),
    )
    rows = sliding_window_view(values[:-1], lag_count)
    ridge = RidgeCV(alphas=np.logspace(-4, 3, 15)).fit(
        rows[: split_index - lag_count], values[lag_count:split_index]
    )
    linear_error = compute_nrmse(
        ridge.predict(rows[split_index - lag_count :]), values[split_index:], values[:split_index]
    )
    model_error, persistence_error = (
        compute_nrmse(forecast[split_index - 1 : -1], series[split_index:], series[:split_index])
        for forecast in (predicted, series)
    )
    return model_error / linear_error, model_error / persistence_error
