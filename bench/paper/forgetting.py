"""The forgetting time constant (Fig. 11), against kappa and against the gain of a tanh ESN."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from bench.paper.experiment import (
    COLOURS,
    LABELS,
    Options,
    Row,
    add_legend,
    create_panels,
    select_rows,
)
from intesn.network.kernels.loops import run_increments
from intesn.numeric import Floats, Integers

COLUMNS = ("network", "kappa", "gamma", "tau", "tau_exact", "seeds")
KAPPAS = (1, 2, 3, 5, 7, 11, 15, 23, 31)
GAMMAS = (2, 4, 8, 16, 32, 64, 128, 256, 512)
NEURONS = 4096
TIME_CONSTANT_COUNT = 4  # The length of the warm-up and of the measurement, in time constants.

# A reservoir maps increments and an initial state to the state after each increment.
ReservoirFunction = Callable[[Integers, Floats], Floats]


def compute_exact_tau(kappa: int) -> float:
    """A value that circulates in the ring is a random walk over ``2 kappa + 1`` levels.

    The slowest mode of that walk shrinks by ``cos(pi / (2 kappa + 1))`` a step.
    """
    return float(-1 / np.log(np.cos(np.pi / (2 * kappa + 1))))


def run_clipping_reservoir(kappa: int, increments: Integers, state: Floats) -> Floats:
    states = np.empty_like(increments)
    run_increments(increments, kappa, state.astype(increments.dtype), states)
    return states


def run_tanh_reservoir(gamma: int, increments: Integers, state: Floats) -> Floats:
    """``x = gamma * tanh((shift(x) + u) / gamma)``."""
    states: Floats = np.empty_like(increments, np.float32)
    for t, increment in enumerate(increments):
        states[t] = state = gamma * np.tanh((np.roll(state, 1) + increment) / gamma)
    return states


def measure_tau(run: ReservoirFunction, tau_estimate: float, seed: int) -> float:
    """Run two copies that differ in one input, and fit the decay of their mean difference."""
    step_count = int(TIME_CONSTANT_COUNT * tau_estimate) + 4
    increments = 2 * np.random.default_rng(seed).integers(
        2, size=(2, step_count, NEURONS), dtype="i1"
    )
    warmup_increments, test_increments = increments - 1
    initial_state = run(warmup_increments, np.zeros(NEURONS, np.float32))[-1]
    means = []
    for first in 1, -1:
        test_increments[0] = first
        means.append(run(test_increments, initial_state).mean(axis=1))
    trace = (means[0] - means[1]) / (means[0][0] - means[1][0])
    fit_indices = np.flatnonzero(trace > 0.1)
    return float(
        -1 / np.polyfit(fit_indices, np.log(trace[fit_indices]), 1, w=trace[fit_indices] ** 0.5)[0]
    )


def run(options: Options) -> list[Row]:
    seeds = list(options.iter_seeds("forgetting", full=10, quick=2))

    def measure_row(reservoir: ReservoirFunction, tau_estimate: float) -> Row:
        taus = [measure_tau(reservoir, tau_estimate, seed) for seed in seeds]
        return {"tau": np.mean(taus), "seeds": len(seeds)}

    return [
        {"network": "intesn", "kappa": kappa, "tau_exact": compute_exact_tau(kappa)}
        | measure_row(partial(run_clipping_reservoir, kappa), compute_exact_tau(kappa))
        for kappa in KAPPAS
    ] + [
        {"network": "esn", "gamma": gamma} | measure_row(partial(run_tanh_reservoir, gamma), gamma)
        for gamma in GAMMAS
    ]


def plot_figures(rows: list[Row]) -> dict[str, Figure]:
    figure, axes = create_panels(1, 2, (8, 3.3), sharey=True)
    kinds = (
        ("intesn", "kappa", "intESN", r"Clipping threshold $\kappa$"),
        ("esn", "gamma", r"ESN with $\gamma\,\tanh(x/\gamma)$", r"Gain $\gamma$"),
    )
    for panel, (network, key, name, axis) in zip(axes, kinds, strict=True):
        network_rows = select_rows(rows, network=network)
        x, tau = np.array([(row[key], row["tau"]) for row in network_rows]).T
        if network == "intesn":
            panel.plot(
                x, [row["tau_exact"] for row in network_rows], color="grey", label="intESN, exact"
            )
        panel.loglog(x, tau, "o", color=COLOURS[network], label=f"{LABELS[network]}, measured")
        slope = np.polyfit(np.log(x), np.log(tau), 1)[0]
        panel.set(title=f"{name}: slope {slope:.2f}", xlabel=axis)
        panel.set_xticks(x[::2], [f"{value:.0f}" for value in x[::2]])
        panel.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    axes[0].set_ylabel(r"Time constant $\tau$ (steps)")
    axes[0].yaxis.set_major_formatter("{x:,g}")
    add_legend(figure)
    return {"forgetting": figure}
