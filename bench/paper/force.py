"""FORCE training (section VI-4) of the two generators, beside teacher forcing."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from bench.paper import generators
from bench.paper.experiment import Options, Row, add_legend, create_panels
from intesn.network import Network
from intesn.numeric import Floats
from intesn.training.force import train_force

COLUMNS = generators.COLUMNS
# Recursive least squares needs a ridge penalty. Teacher forcing gets the same one, for fairness.
RIDGE = 1.0


def train_by_force(history: Floats, seed: int) -> Network:
    samples = generators.to_samples(history)
    return train_force(
        generators.make_linear_encoder(samples, seed),
        generators.KAPPA,
        samples,
        warmup=generators.WARMUP,
        ridge=RIDGE,
        weight_bits=generators.WEIGHT_BITS,
    )


def run(options: Options) -> list[Row]:
    methods = {
        "teacher forcing": partial(generators.train_intesn, ridge=RIDGE),
        "FORCE": train_by_force,
    }
    rows = []
    for name in generators.SERIES:
        history, _ = generators.make_series(name)
        for case, train in methods.items():
            seeds = options.iter_seeds(f"force, {name}, {case}", full=20, quick=3)
            runs = [generators.generate_series(train(history, seed), history) for seed in seeds]
            rows.append(generators.summarise_runs(name, case, np.array(runs)))
    return rows


def plot_figures(rows: list[Row]) -> dict[str, Figure]:
    figure, axes = create_panels(2, 2, (9, 5), sharey="row")
    for panel, row in zip(axes, rows, strict=True):
        # Both generated sines overlap the target, so their errors are plotted instead.
        draw = generators.draw_error if row["series"] == "sine" else generators.draw_band
        draw(panel, row, f"intESN, {row['series']}, {row['case']}")
    add_legend(figure)
    return {"force": figure}
