"""The default forecaster and step-wise regressor, beside autoregressions and a float ESN.

The exit status is 1 if a target is missed.
"""

import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from aeon import datasets as aeon
from matplotlib.cbook import get_sample_data
from numpy.lib.stride_tricks import sliding_window_view
from reservoirpy.nodes import Reservoir, Ridge
from statsmodels.datasets import co2, elec_equip, elnino, macrodata, nile

from bench.series import (
    compute_error_ratios,
    compute_nrmse,
    generate_mackey_glass,
    generate_narma10,
)
from intesn import IntESNForecaster, IntESNRegressor
from intesn.numeric import Floats
from intesn.training import DataWarning

SEEDS = range(5)
START_COUNT, HORIZON, HISTORY_STEPS, TRAINING_STEPS = 20, 100, 200, 3000
LASER_TRAINING = 8000
ORDER = 40
NARMA_TRAINING, NARMA_TEST = 9000, 2000
MACKEY_GLASS_TARGET, LASER_TARGET, NARMA_TARGET = 0.015, 0.040, 0.10
MEAN_RATIO_TARGET, WORST_RATIO_TARGET = 1, 1.15


class Autoregression:
    def fit(self, series: Floats) -> "Autoregression":
        self.weights = np.linalg.lstsq(
            self._build_lag_matrix(series[:-1]), series[ORDER:], rcond=None
        )[0]
        return self

    def _build_lag_matrix(self, series: Floats) -> Floats:
        return np.pad(sliding_window_view(series, ORDER), [(0, 0), (0, 1)], constant_values=1)

    def predict(self, series: Floats) -> Floats:
        return self._build_lag_matrix(np.pad(series, (ORDER - 1, 0), "edge")) @ self.weights

    def forecast(self, history: Floats, steps: int) -> Floats:
        for _ in range(steps):
            history = np.append(history, self.predict(history[-ORDER:])[-1])
        return history[-steps:]


class FloatEsn:
    """An ESN of 1,000 neurons, whose ridge penalty is chosen on the last fifth of its data."""

    def __init__(self, seed: int) -> None:
        self.reservoir = Reservoir(1000, sr=0.9, input_scaling=0.5, bias=0.2, seed=seed)

    def _compute_states(self, series: Floats) -> Floats:
        if self.reservoir.initialized:
            self.reservoir.reset()
        return self.reservoir.run((series[:, None] - self.mean) / self.deviation)

    def fit(self, series: Floats) -> "FloatEsn":
        self.mean, self.deviation = series.mean(), series.std()
        states, targets = (
            self._compute_states(series[:-1])[HISTORY_STEPS:],
            series[HISTORY_STEPS + 1 :, None],
        )
        split_index = len(states) * 4 // 5

        def measure_validation_error(ridge: float) -> float:
            readout = Ridge(ridge).fit(states[:split_index], targets[:split_index])
            return float(np.mean((readout.run(states[split_index:]) - targets[split_index:]) ** 2))

        self.readout = Ridge(min([1e-8, 1e-6, 1e-4, 1e-2], key=measure_validation_error)).fit(
            states, targets
        )
        return self

    def predict(self, series: Floats) -> Floats:
        return self.readout.run(self._compute_states(series))[:, 0]

    def forecast(self, history: Floats, steps: int) -> Floats:
        values = [self.predict(history)[-1:]]
        while len(values) < steps:
            state = self.reservoir.step((values[-1] - self.mean) / self.deviation)
            values.append(self.readout.step(state))
        return np.concatenate(values)


Model = IntESNForecaster | Autoregression | FloatEsn
METHODS: dict[str, Callable[[int], Model]] = {
    "intesn": lambda seed: IntESNForecaster(random_state=seed),
    "autoregression": lambda seed: Autoregression(),
    "reservoirpy": FloatEsn,
}


def measure_closed_loop_error(model: Model, seed: int) -> float:
    series = generate_mackey_glass(TRAINING_STEPS + (START_COUNT + 2) * HORIZON, seed)
    model.fit(series[:TRAINING_STEPS])
    starts = TRAINING_STEPS + HISTORY_STEPS + HORIZON * np.arange(START_COUNT)
    forecasts = [model.forecast(series[start - HISTORY_STEPS : start], HORIZON) for start in starts]
    return compute_nrmse(forecasts, [series[start : start + HORIZON] for start in starts], series)


def measure_one_step_error(model: Model, series: Floats) -> float:
    model.fit(series[:LASER_TRAINING])
    predicted = model.predict(series[LASER_TRAINING - HISTORY_STEPS : -1])[HISTORY_STEPS - 1 :]
    return compute_nrmse(predicted, series[LASER_TRAINING:], series)


def measure_narma_error(seed: int) -> float:
    u, y = generate_narma10(NARMA_TRAINING + NARMA_TEST, seed)
    model = IntESNRegressor(target="step", random_state=seed)
    predicted = model.fit(u[:NARMA_TRAINING], y[:NARMA_TRAINING]).predict(u)
    return compute_nrmse(predicted[NARMA_TRAINING:], y[NARMA_TRAINING:], y[NARMA_TRAINING:])


def load_design_series(directory: Path) -> dict[str, Floats]:
    """Load the last column of each file. The file of share prices is in reverse time order."""
    series_by_name = {
        path.stem: pd.read_csv(path).iloc[:, -1].to_numpy(float)
        for path in sorted(directory.glob("*.csv"))
    }
    return series_by_name | {"aapl": series_by_name["aapl"][::-1]}


def load_unseen_series() -> dict[str, Floats]:
    """Load public series that played no part in the design, apart from ``membrane``."""
    macro_data = macrodata.load().data
    series_by_name = {
        "co2": co2.load().data["co2"].ffill(),
        "elec_equip": elec_equip.load().data.iloc[:, 0],
        "elnino": elnino.load().data.drop(columns="YEAR").to_numpy().ravel(),
        **{name: macro_data[name] for name in ("realgdp", "unemp", "infl")},
        "nile": nile.load().data["volume"],
        "lynx": aeon.load_lynx(),
        "pbs": aeon.load_PBS_dataset(),
        "solar": aeon.load_solar(),
        "goog": get_sample_data("goog.npz")["price_data"]["close"],
        "membrane": np.fromfile(get_sample_data("membrane.dat", asfileobj=False), np.float32),
    }
    return {name: np.asarray(series, float).ravel() for name, series in series_by_name.items()}


def compare_with_autoregression(title: str, series_by_name: dict[str, Floats]) -> bool:
    print(f"{title}: steps, and the RMSE over a ridge autoregression's and the last value's")
    ratios = []
    for name, series in series_by_name.items():
        model = IntESNForecaster().fit(series[: len(series) * 4 // 5])
        ratios.append(compute_error_ratios(model.predict(series), series))
        print(f"  {name:36} {len(series):6,} {ratios[-1][0]:6.3f} {ratios[-1][1]:6.3f}", flush=True)
    means = np.exp(np.log(ratios).mean(axis=0))
    print(f"  {'geometric mean':43} {means[0]:6.3f} {means[1]:6.3f}")
    return bool(means[0] <= MEAN_RATIO_TARGET and max(ratios)[0] <= WORST_RATIO_TARGET)


def check_circuit(price: Floats, laser: Floats) -> bool:
    """Compare the circuit with a model of each kind. Forecasters run in closed loop."""
    u, y = generate_narma10(TRAINING_STEPS)
    smooth, matches = generate_mackey_glass(TRAINING_STEPS), []
    for name, model, data in (
        ("share price", IntESNForecaster(), (price,)),
        ("Mackey-Glass", IntESNForecaster(), (smooth,)),
        ("laser", IntESNForecaster(), (laser[:TRAINING_STEPS],)),
        ("NARMA10", IntESNRegressor(target="step"), (u, y)),
    ):
        model.fit(*data)
        run = partial(model.forecast, steps=HORIZON) if len(data) == 1 else model.predict
        expected = run(data[0][-HISTORY_STEPS:])
        model.set_params(backend="rtl")
        matches.append((run(data[0][-HISTORY_STEPS:]) == expected).all())
        print(
            f"{name}: the simulated circuit {'equals' if matches[-1] else 'differs from'} the model"
        )
    return all(matches)


def measure_over_seeds(name: str, measure: Callable[[int], float]) -> float:
    """Print and return the root mean square of ``measure(seed)`` over the seeds."""
    errors = list(map(measure, SEEDS))
    error = float(np.sqrt(np.mean(np.square(errors))))
    print(f"  {name:15} {error:.3g}  ({min(errors):.3g} to {max(errors):.3g})", flush=True)
    return error


def compare_methods(title: str, measure: Callable[[Model, int], float]) -> float:
    """Print each method's error, and return that of intesn."""
    print(title)
    errors = {
        name: measure_over_seeds(
            name, lambda seed, create_model=create_model: measure(create_model(seed), seed)
        )
        for name, create_model in METHODS.items()
    }
    return errors["intesn"]


def main() -> int:
    data_directory = Path(os.environ.get("INTESN_DATA", ""))
    if not (data_directory / "series").exists():
        sys.exit("set INTESN_DATA to a directory that holds series/ and datasets/santafe_laser.txt")
    warnings.simplefilter("ignore", DataWarning)
    laser, design_series = (
        np.loadtxt(data_directory / "datasets" / "santafe_laser.txt"),
        load_design_series(data_directory / "series"),
    )
    targets_met = [
        compare_with_autoregression("Guiding series", design_series),
        compare_with_autoregression("Unseen series", load_unseen_series()),
    ]
    closed_loop_error = compare_methods(
        f"Mackey-Glass, NRMSE over {HORIZON} closed-loop steps", measure_closed_loop_error
    )
    one_step_error = compare_methods(
        "Santa Fe laser, NRMSE one step ahead",
        lambda model, _: measure_one_step_error(model, laser),
    )
    print("NARMA10, NRMSE")
    targets_met += [closed_loop_error <= MACKEY_GLASS_TARGET, one_step_error <= LASER_TARGET]
    targets_met += [
        measure_over_seeds("intesn", measure_narma_error) <= NARMA_TARGET,
        check_circuit(design_series["aapl"], laser),
    ]
    return int(not all(targets_met))


if __name__ == "__main__":
    sys.exit(main())
