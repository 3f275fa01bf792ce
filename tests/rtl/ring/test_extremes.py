"""The ring core handles the extreme values of every width."""

from dataclasses import replace

import numpy as np
import pytest

from intesn.hardware.design import Design
from intesn.network import Encoder, Piece, Pooling, TableCode, Tap
from intesn.numeric import get_signed_range
from intesn.sim import RtlBackend
from intesn.sim.examples import random_network


def make_saturating_network(neurons, kappa, **settings):
    """Return a network in which sample 0 decrements every neuron, and sample 1 increments it."""
    table = np.array([[[-1] * neurons, [1] * neurons]])
    encoder = Encoder(
        channels=1, input_bits=2, levels=2, taps=(Tap(),), code=TableCode(table=table)
    )
    return replace(random_network(neurons=neurons, kappa=kappa, **settings), encoder=encoder)


def set_uniform_weights(network, weights, bias):
    feature_count = network.readout.weights.shape[1]
    matrix = np.repeat(np.array(weights)[:, None], feature_count, axis=1)
    return replace(network, readout=replace(network.readout, weights=matrix, bias=np.array(bias)))


def simulate_series(network, lanes, *series):
    backend = RtlBackend(Design(network, lanes), engine="amaranth")
    results = backend.run([Piece(np.array(samples)[:, None]) for samples in series])
    assert backend.mismatches == 0
    return results


@pytest.mark.parametrize("kappa", [1, 3, 4, 7, 8])
@pytest.mark.parametrize(("neurons", "lanes"), [(7, 7), (8, 1), (8, 8), (9, 3)])
def test_the_largest_scores_do_not_overflow(kappa, neurons, lanes):
    network = make_saturating_network(neurons, kappa, outputs=4, weight_bits=3, bias_bits=5)
    network = set_uniform_weights(network, [-4, -4, 3, 3], [15, -16, 15, -16])
    down, up = simulate_series(network, lanes, [0] * (kappa + 1), [1] * (kappa + 1))
    assert down.scores.max() == 4 * kappa * neurons + 15
    assert up.scores.min() == -4 * kappa * neurons - 16


@pytest.mark.parametrize("length", [7, 8, 9])
def test_the_largest_pooled_scores_do_not_overflow(length):
    network = make_saturating_network(
        8, 1, features="pooled", outputs=2, bias_bits=6, max_length=length
    )
    network = replace(
        set_uniform_weights(network, [-4, 3], [-32, 31]), features=Pooling.from_threshold(0, 8)
    )
    (results,) = simulate_series(network, 4, [1] * length)
    assert results.scores.tolist() == [[-64 * length, 55 * length]]


@pytest.mark.parametrize("lanes", [1, 2, 8])
@pytest.mark.parametrize(
    ("bias", "winner"),
    [
        ([5, 5, 5, 5, 5], 0),
        ([-9, -3, -7, -3, -3], 1),
        ([-9, -8, -7, -6, -5], 4),
        ([-128, 0, -128, 0, -128], 1),
        ([0, 0, 0, 127, 127], 3),
    ],
)
def test_the_argmax_handles_ties_negative_scores_and_top_bits(lanes, bias, winner):
    network = set_uniform_weights(
        make_saturating_network(8, 1, outputs=5, weight_bits=1, bias_bits=8), [0] * 5, bias
    )
    assert simulate_series(network, lanes, [0, 1])[0].winners.tolist() == [[winner]] * 2


def test_the_widest_samples_weights_and_biases_match_the_model():
    network = random_network(
        neurons=5, kappa=200, input_bits=32, lags=(0, 1), weight_bits=24, bias_bits=48, heads=0
    )
    low, high = get_signed_range(32)
    (results,) = simulate_series(network, 2, [low, high, low, 0, high])
    assert np.abs(results.scores).max() > 1 << 40
