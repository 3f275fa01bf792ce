"""Generators (Figs. 8 and 9): a sine and Mackey-Glass, with the output fed back."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from reservoirpy.nodes import Reservoir

from bench.paper import float_esn
from bench.paper.experiment import COLOURS, Options, Row, add_legend, create_panels, select_rows
from bench.series import compute_nrmse, generate_mackey_glass
from intesn.network import Encoder, Network, Piece, Reference, Tap
from intesn.numeric import Floats, Integers
from intesn.training.codes import linear_code
from intesn.training.fit import fit_network

COLUMNS = ("series", "case", "nrmse_100", "nrmse_300", "steps_followed", "exploded", "seeds")
SERIES = ("sine", "Mackey-Glass")
NEURONS = 1000
KAPPA = 3
RHO = 0.8
TRAINING_STEPS = 3000
WARMUP = 1000
CLOSED_LOOP_STEPS = 300
LEVELS_PER_UNIT = 100
WEIGHT_BITS = 16
DIVERGENCE_STDS = 0.5  # A run has diverged once its error exceeds this many standard deviations.
EXPLOSION_MAGNITUDE = 0.9  # Neither target series comes near this magnitude.


def make_series(name: str) -> tuple[Floats, Floats]:
    """Return the training part of a series, and its continuation."""
    length = TRAINING_STEPS + CLOSED_LOOP_STEPS
    series = (
        0.5 * np.sin(np.arange(length) / 4) if name == "sine" else generate_mackey_glass(length)
    )
    return series[:TRAINING_STEPS], series[TRAINING_STEPS:]


def to_samples(series: Floats) -> Integers:
    return np.rint(LEVELS_PER_UNIT * series).astype(np.int32)[:, None]


def make_linear_encoder(samples: Integers, seed: int) -> Encoder:
    levels = int(np.ptp(samples)) + 1
    code = linear_code(NEURONS, levels, seed=seed)
    taps = (Tap(offset=int(samples.min())),)
    return Encoder(channels=1, input_bits=8, levels=levels, taps=taps, code=code)


def train_intesn(history: Floats, seed: int, ridge: float = 0) -> Network:
    samples = to_samples(history)
    return fit_network(
        make_linear_encoder(samples, seed),
        KAPPA,
        "state",
        [samples[:-1]],
        [samples[1:]],
        task="forecast",
        warmup=WARMUP,
        ridge=ridge,
        weight_bits=WEIGHT_BITS,
    )


def make_closed_loop_input(history: Floats) -> Piece:
    """Return ``history`` for teacher forcing, followed by the closed-loop steps."""
    samples = np.pad(to_samples(history), [(0, CLOSED_LOOP_STEPS), (0, 0)])
    return Piece(samples, free=np.arange(len(samples)) >= len(history))


def generate_series(network: Network, history: Floats) -> Floats:
    scores = Reference(network).feed(make_closed_loop_input(history)).scores
    assert scores is not None
    return network.to_values(scores[len(history) - 1 : -1])[:, 0] / LEVELS_PER_UNIT


def quantise_series(values: Floats) -> Floats:
    return to_samples(values)[:, 0] / LEVELS_PER_UNIT


class FloatGenerator:
    """An ESN with a tanh output, trained on ``history`` by teacher forcing."""

    def __init__(self, node: Reservoir, history: Floats) -> None:
        states = node.run(history[:, None])
        # The normal equations square the condition number, and would lose the ESN's precision.
        rows = np.pad(states[WARMUP:-1], [(0, 0), (0, 1)], constant_values=1)
        solution = np.linalg.lstsq(rows, np.arctanh(history[WARMUP + 1 :]))[0]
        self._node, self._start = node, states[-1]
        self._weights, self._bias = solution[:-1], solution[-1]

    def generate_series(self, *, quantised: bool) -> Floats:
        """Continue the history in closed loop, with the feedback ``quantised`` or not."""
        self._node.state = {"out": self._start}
        outputs = np.empty(CLOSED_LOOP_STEPS)
        for t in range(CLOSED_LOOP_STEPS):
            outputs[t] = np.tanh(self._weights @ self._node.state["out"] + self._bias)
            feedback = outputs[t : t + 1]
            self._node.step(quantise_series(feedback) if quantised else feedback)
        return outputs


def run_generators(name: str, history: Floats, seed: int) -> dict[str, Floats]:
    rng = np.random.default_rng(seed)
    if name == "sine":
        node = float_esn.create_reservoir("esn", NEURONS, 1, rho=RHO, beta=1, rng=rng)
    else:
        node = float_esn.create_sparse_reservoir(NEURONS, rho=RHO, rng=rng)
    runs = {"ESN": FloatGenerator(node, history).generate_series(quantised=False)}
    if name != "sine":
        node.reset()
        quantised_generator = FloatGenerator(node, quantise_series(history))
        runs["ESN, quantised in training"] = quantised_generator.generate_series(quantised=False)
        runs["ESN, quantised throughout"] = quantised_generator.generate_series(quantised=True)
    return runs | {"intESN": generate_series(train_intesn(history, seed), history)}


def summarise_runs(name: str, case: str, runs: Floats) -> Row:
    """Summarise the errors by their medians, since one unstable run would dominate a mean."""
    history, y_true = make_series(name)
    has_diverged = np.abs(runs - y_true) > DIVERGENCE_STDS * history.std()
    low, high = np.percentile(runs, (10, 90), axis=0)
    return {
        "series": name,
        "case": case,
        **{
            f"nrmse_{steps}": np.median(
                [compute_nrmse(run[:steps], y_true[:steps], history) for run in runs]
            )
            for steps in (100, 300)
        },
        "steps_followed": np.median(
            np.where(has_diverged.any(axis=1), has_diverged.argmax(axis=1), CLOSED_LOOP_STEPS)
        ),
        "exploded": int((np.abs(runs) > EXPLOSION_MAGNITUDE).any(axis=1).sum()),
        "seeds": len(runs),
        "truth": y_true.tolist(),
        "mean": runs.mean(axis=0).tolist(),
        "low": low.tolist(),
        "high": high.tolist(),
    }


def run(options: Options) -> list[Row]:
    rows = []
    for name in SERIES:
        history, _ = make_series(name)
        seeds = options.iter_seeds(f"generators, {name}", full=100, quick=5)
        runs = [run_generators(name, history, seed) for seed in seeds]
        rows += [
            summarise_runs(name, case, np.array([run_by_case[case] for run_by_case in runs]))
            for case in runs[0]
        ]
    return rows


def draw_band(panel: Any, row: Row, title: str, axis: str = "Output") -> None:
    low, high, mean, y_true = (row[key] for key in ("low", "high", "mean", "truth"))
    x, colour = np.arange(1, CLOSED_LOOP_STEPS + 1), COLOURS["intesn"]
    panel.fill_between(x, low, high, color=colour, alpha=0.3, lw=0, label="10th to 90th percentile")
    panel.plot(x, mean, color=colour, linewidth=1, label=f"Mean of {row['seeds']} runs")
    panel.plot(x, y_true, "k--", linewidth=1, label="Truth")
    panel.set(title=title, xlim=(0, CLOSED_LOOP_STEPS), xlabel="Free step", ylabel=axis)
    panel.label_outer()


def draw_error(panel: Any, row: Row, title: str) -> None:
    errors = {key: np.subtract(row[key], row["truth"]) for key in ("low", "high", "mean", "truth")}
    draw_band(panel, row | errors, title, "Output less truth")


def plot_figures(rows: list[Row]) -> dict[str, Figure]:
    sine, (signal, error) = create_panels(2, 1, (9, 4))
    (row,) = select_rows(rows, series="sine", case="intESN")
    draw_band(signal, row, "intESN, sine")
    draw_error(error, row, "")
    mackey_glass_figure, axes = create_panels(2, 2, (9, 5), sharey=True)
    for panel, row in zip(axes, select_rows(rows, series="Mackey-Glass"), strict=True):
        draw_band(panel, row, f"{row['case']}: {row['exploded']} exploded")
    for figure in sine, mackey_glass_figure:
        add_legend(figure)
    return {"sine": sine, "mackey-glass": mackey_glass_figure}
