"""Sequence recall (Figs. 3 and 4): the token of 0 to 15 steps ago, from the present state."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from reservoirpy.nodes import Reservoir
from scipy.special import xlogy

from bench.paper import float_esn
from bench.paper.experiment import (
    COLOURS,
    LABELS,
    Options,
    Row,
    add_legend,
    create_panels,
    select_rows,
)
from intesn.network import Encoder, Network, Piece, Reference, Tap
from intesn.numeric import Floats, Integers
from intesn.training.codes import bipolar_code
from intesn.training.fit import fit_network
from intesn.training.recall import train_recall

COLUMNS = ("network", "neurons", "bits", "bits_std", "against_esn", "seeds")
TOKENS = 27
TOKEN_BITS = 6  # Samples are signed.
DELAYS = 16
SIZES = (100, 200, 300)
KAPPA = 3
WARMUP = 500
TRAINING_STEPS = 2000
LARGE_TRAINING_STEPS = 9000
HARDWARE_TRAINING_STEPS = 50_000
LARGE_FACTOR = 10  # A neuron takes 3 bits in place of 32, so ten times as many fit.
TEST_STEPS = 3000


def stack_delayed_tokens(tokens: Integers) -> Integers:
    """``[t, d]`` is the token of ``d`` steps before ``t``. The first rows wrap around."""
    return np.stack([np.roll(tokens, delay) for delay in range(DELAYS)], axis=1)


def compute_decoded_bits(accuracy: Floats) -> Floats:
    """Return the mutual information between token and answer, summed over a last axis of delays."""
    error_rate = 1 - accuracy
    nats = xlogy(accuracy, TOKENS * accuracy) + xlogy(
        error_rate, TOKENS * error_rate / (TOKENS - 1)
    )
    bits: Floats = nats.sum(axis=-1) / np.log(2)
    return bits


def create_float_reservoir(
    kind: float_esn.Kind, neurons: int, rng: np.random.Generator
) -> Reservoir:
    return float_esn.create_reservoir(kind, neurons, TOKENS, rho=0.94, beta=0.1, rng=rng)


def train_intesn(neurons: int, rng: np.random.Generator, step_count: int) -> Network:
    """Train one network with a head for each delay."""
    code = bipolar_code(neurons, TOKENS, seed=rng)
    encoder = Encoder(channels=1, input_bits=TOKEN_BITS, levels=TOKENS, taps=(Tap(),), code=code)
    tokens = rng.integers(TOKENS, size=step_count)
    return fit_network(
        encoder,
        KAPPA,
        "state",
        [tokens[:, None]],
        [stack_delayed_tokens(tokens)],
        task="recall",
        classes=TOKENS,
        warmup=WARMUP,
        ridge=0,
    )


def train_one_bit_network() -> Network:
    """Train all 16 heads for a chip, with one-bit weights and more tokens to compensate."""
    return train_recall(delays=range(DELAYS), tokens=HARDWARE_TRAINING_STEPS, weight_bits=1)


def measure_accuracy(network: str, neurons: int, seed: int) -> Floats:
    """Return the accuracy of each delay's head on unseen tokens."""
    rng = np.random.default_rng(seed)
    tokens = rng.integers(TOKENS, size=WARMUP + TEST_STEPS)
    if network in float_esn.KINDS:
        node, one_hot = create_float_reservoir(network, neurons, rng), np.eye(TOKENS)
        training = rng.integers(TOKENS, size=TRAINING_STEPS)
        targets = one_hot[stack_delayed_tokens(training)].reshape(TRAINING_STEPS, -1)
        readout = float_esn.fit_readout(node.run(one_hot[training])[WARMUP:], targets[WARMUP:], 0)
        scores = float_esn.apply_readout(readout, node.run(one_hot[tokens]))
        winners = scores.reshape(-1, DELAYS, TOKENS).argmax(axis=2)
    else:
        step_count = LARGE_TRAINING_STEPS if network == "intesn-large" else TRAINING_STEPS
        winners = (
            Reference(train_intesn(neurons, rng, step_count)).feed(Piece(tokens[:, None])).winners
        )
    accuracies: Floats = (winners == stack_delayed_tokens(tokens))[WARMUP:].mean(axis=0)
    return accuracies


def run(options: Options) -> list[Row]:
    rows: list[Row] = []
    for size in SIZES:
        for network in "esn", "ring", "intesn", "intesn-large":
            neurons = size * LARGE_FACTOR if network == "intesn-large" else size
            seeds = options.iter_seeds(f"recall, {network}, N={neurons}", full=10, quick=2)
            accuracies = np.array([measure_accuracy(network, neurons, seed) for seed in seeds])
            bits = compute_decoded_bits(accuracies)
            rows.append(
                {
                    "network": network,
                    "neurons": neurons,
                    "esn_neurons": size,
                    "bits": bits.mean(),
                    "bits_std": bits.std(),
                    "seeds": len(accuracies),
                    "accuracy": accuracies.mean(axis=0).tolist(),
                }
            )
    esn_bits = {row["neurons"]: row["bits"] for row in select_rows(rows, network="esn")}
    return [row | {"against_esn": row["bits"] / esn_bits[row["esn_neurons"]]} for row in rows]


def plot_figures(rows: list[Row]) -> dict[str, Figure]:
    figure, axes = create_panels(1, len(SIZES), (9, 3.3), sharey=True)
    styles: dict[str, Any] = {"esn": "-", "ring": "-.", "intesn": "--", "intesn-large": "o-"}
    for panel, size in zip(axes, SIZES, strict=True):
        for row in select_rows(rows, esn_neurons=size):
            network = row["network"]
            line = 100 * np.array(row["accuracy"]), styles[network]
            panel.plot(*line, color=COLOURS[network], label=LABELS[network], markersize=3)
        panel.axhline(100 / TOKENS, color="grey", linestyle=":", label="Chance")
        panel.set(title=f"N = {size} (large: {size * LARGE_FACTOR:,})", xlabel="Delay (steps)")
        panel.set(xticks=range(0, DELAYS, 3), ylim=(0, 103))
    axes[0].set_ylabel("Tokens recalled (%)")
    add_legend(figure)
    return {"recall": figure}
