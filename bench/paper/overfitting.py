"""Why intESN-large fails on Spoken Arabic Digits: its accuracy against the training cases."""

import numpy as np
from matplotlib.figure import Figure

from bench.paper import classification, datasets, float_esn
from bench.paper.experiment import (
    COLOURS,
    Options,
    Row,
    add_legend,
    create_panels,
    print_progress,
    select_rows,
)
from intesn.network import Encoder
from intesn.network.reservoir import Reservoir
from intesn.numeric import Floats, Integers
from intesn.training.solvers.quantisation import quantise_readout
from intesn.training.solvers.ridge import RidgeAccumulator

COLUMNS = (
    "neurons",
    "cases",
    "ridge",
    "strength",
    "train_accuracy",
    "accuracy",
    "rounded_accuracy",
)
NAME = "SpokenArabicDigits"
TRAINING_FRACTIONS = (0.125, 0.25, 0.5, 0.75, 1)
RIDGES = {"the paper's": classification.RIDGE, "cross-validated": None}


def compute_last_states(encoder: Encoder, cases: list[Floats]) -> Integers:
    reservoir, states = Reservoir(encoder, classification.KAPPA), []
    for case in cases:
        reservoir.reset()
        states.append(reservoir.compute_last_state(classification.to_samples(case)))
    return np.array(states)


def run(options: Options) -> list[Row]:
    """Score the classification experiment's first network on subsets of the training cases."""
    print_progress("overfitting")
    train, test = datasets.load_splits(NAME)
    neurons, classes = classification.get_large_neuron_count(NAME), np.unique(train.labels)
    encoder = classification.make_scatter_encoder(train.cases, neurons, seed=0)
    states, test_states = (
        compute_last_states(encoder, train.cases),
        compute_last_states(encoder, test.cases),
    )
    order = np.random.default_rng(0).permutation(len(states))

    def compute_accuracy(scores: Floats, labels: Integers) -> float:
        return float(np.mean(classes[scores.argmax(axis=1)] == labels))

    rows = []
    for fraction in TRAINING_FRACTIONS:
        indices = order[: round(fraction * len(order))]
        training_states, labels = states[indices], train.labels[indices]
        accumulator = RidgeAccumulator()
        accumulator.add_rows(training_states, labels[:, None] == classes)
        for ridge, strength in RIDGES.items():
            exact = accumulator.solve_ridge(strength)
            rounded = quantise_readout(exact, classification.WEIGHT_BITS, heads=1).readout
            rounded_scores = rounded.compute_scores(test_states, classification.KAPPA)
            rows.append(
                {
                    "neurons": neurons,
                    "cases": len(indices),
                    "ridge": ridge,
                    "strength": exact.alpha,
                    "train_accuracy": compute_accuracy(
                        float_esn.apply_readout(exact, training_states), labels
                    ),
                    "accuracy": compute_accuracy(
                        float_esn.apply_readout(exact, test_states), test.labels
                    ),
                    "rounded_accuracy": compute_accuracy(rounded_scores, test.labels),
                }
            )
    return rows


def plot_figures(rows: list[Row]) -> dict[str, Figure]:
    figure, (panel,) = create_panels(1, 1, (7, 3.3))
    for ridge, colour in zip(RIDGES, (COLOURS["intesn-large"], "black"), strict=True):
        ridge_rows = select_rows(rows, ridge=ridge)
        cases, percent = (
            [row["cases"] for row in ridge_rows],
            [100 * row["accuracy"] for row in ridge_rows],
        )
        panel.plot(cases, percent, "o-", color=colour, label=f"Ridge: {ridge}")
    panel.axvline(rows[0]["neurons"], color="grey", linestyle=":", label="As many cases as neurons")
    panel.set(title=f"intESN-large on {datasets.NAMES[NAME]}", xlabel="Training cases")
    panel.set(xticks=cases, ylabel="Test accuracy (%)", ylim=(0, 100))
    add_legend(figure)
    return {"overfitting": figure}
