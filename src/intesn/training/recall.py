"""The paper's sequence recall: output the token that was input a given number of steps ago."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from intesn import limits
from intesn.errors import require, validate_int
from intesn.network import Encoder, Network, Piece, Reference, Tap
from intesn.network.settings import RecallSettings
from intesn.numeric import Floats, Integers
from intesn.training.codes import bipolar_code
from intesn.training.fit import fit_network

ALPHABET_SIZE = 27
WARMUP_STEPS = 500
TEST_TOKENS = 50_000


def _generate_sequence(
    rng: np.random.Generator, token_count: int, delays: Sequence[int]
) -> tuple[Integers, Integers]:
    """Return random tokens, and for each step the token at each delay."""
    sequence = rng.integers(ALPHABET_SIZE, size=token_count)
    return sequence[:, None], np.stack([np.roll(sequence, delay) for delay in delays], axis=1)


def train_recall(
    neurons: int = 300,
    kappa: int = 3,
    delays: Sequence[int] = (8,),
    tokens: int = 200_000,
    weight_bits: int = 2,
    seed: int = 0,
) -> Network:
    """Train a head for each delay. ``notes["accuracy"]`` is their mean accuracy on new tokens.

    The paper trains on 2,000 tokens. More tokens recover the accuracy that narrow weights lose.
    """
    validate_int("neurons", neurons, 1, limits.NEURONS)
    tokens = validate_int("tokens", tokens, WARMUP_STEPS + 1, limits.SERIES_LENGTH)
    require(len(delays), "delays must hold at least one delay")
    delays = [validate_int("delay", delay, 0, WARMUP_STEPS) for delay in delays]
    rng = np.random.default_rng(seed)
    code = bipolar_code(neurons, ALPHABET_SIZE, balanced=True, seed=rng)
    encoder = Encoder(channels=1, input_bits=6, levels=ALPHABET_SIZE, taps=(Tap(),), code=code)
    sequence, targets = _generate_sequence(rng, tokens, delays)
    network = fit_network(
        encoder,
        kappa,
        "state",
        [sequence],
        [targets],
        task="recall",
        classes=ALPHABET_SIZE,
        warmup=WARMUP_STEPS,
        weight_bits=weight_bits,
        bias_bits=1,  # The states have zero mean, so the bias is nearly zero.
        settings=RecallSettings(delays=tuple(delays)),
        notes={"delays": delays, "tokens": tokens, "seed": int(seed)},
    )
    accuracy = float(measure_recall_accuracy(network).mean())
    return replace(network, notes={**network.notes, "accuracy": accuracy})


def train_benchmark_network(preset: str = "compact") -> Network:
    """Train the paper's hardware benchmark. One cycle per step needs one-bit weights."""
    return train_recall(weight_bits=1 if preset == "fastest" else 2)


def measure_recall_accuracy(network: Network) -> Floats:
    """Return the accuracy of each head on a sequence that it was not trained on."""
    rng = np.random.default_rng([network.notes["seed"], 1])
    delays = network.get_settings(RecallSettings).delays
    sequence, targets = _generate_sequence(rng, WARMUP_STEPS + TEST_TOKENS, delays)
    winners = Reference(network).feed(Piece(sequence)).winners
    return np.asarray((winners == targets)[WARMUP_STEPS:].mean(axis=0))
