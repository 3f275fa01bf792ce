"""The ring core matches the model in every state, score and winner."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from intesn.errors import InputError
from intesn.hardware.design import Design
from intesn.network import Piece, Reference
from intesn.network.vectors import check_vectors
from intesn.sim import RtlBackend, check_core
from intesn.sim.circuit import CoreSimulator
from intesn.sim.examples import random_network


def create_backend(network, lanes, *, baked=False, stalls=0.0):
    return RtlBackend(Design(network, lanes, baked), engine="amaranth", stalls=stalls)


def assert_equals_model(network, lanes, lengths=(1, 14, 1, 3), **backend_options):
    backend = create_backend(network, lanes, **backend_options)
    pieces = check_vectors(network, lengths)
    for actual, expected in zip(backend.run(pieces), Reference(network).run(pieces), strict=True):
        assert np.array_equal(actual.scores, expected.scores)
        assert np.array_equal(actual.winners, expected.winners)
    assert backend.mismatches == 0


@pytest.mark.parametrize(
    ("neurons", "lanes"),
    [
        (1, 1),
        (2, 1),
        (7, 1),
        (8, 1),
        (9, 1),
        (16, 2),
        (17, 2),
        (13, 3),
        (13, 5),
        (13, 13),
        (101, 8),
    ],
)
@pytest.mark.parametrize(("kappa", "code", "stalls"), [(3, "bipolar", 0.3), (8, "ramp", 0)])
def test_any_neuron_and_lane_count_matches_the_model(neurons, lanes, kappa, code, stalls):
    network = random_network(neurons=neurons, kappa=kappa, code=code)
    assert_equals_model(network, lanes, stalls=stalls)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 999),
    neurons=st.integers(1, 24),
    lane_fraction=st.floats(0, 1),
    kappa=st.sampled_from([1, 2, 3, 4, 7, 8, 127]),
    code=st.sampled_from(["bipolar", "table", "sign", "ramp"]),
    channels=st.integers(1, 3),
    lags=st.sampled_from([(0,), (0, 1), (2, 5)]),
    levels=st.sampled_from([1, 2, 5, 32, 33]),
    features=st.sampled_from(["state", "last", "pooled"]),
    counts=st.integers(1, 2),
    shape=st.sampled_from([(1, 0), (1, 1), (3, 0), (2, 1), (5, 1), (6, 2), (9, 1)]),
    weight_bits=st.integers(1, 5),
    bias_bits=st.sampled_from([1, 4, 13]),
    stalls=st.sampled_from([0, 0.5, 0.9]),
)
def test_random_networks_match_the_model_under_random_stalls(
    seed, lane_fraction, shape, stalls, **settings
):
    network = random_network(seed, outputs=shape[0], heads=shape[1], **settings)
    assert_equals_model(network, max(round(lane_fraction**2 * network.neurons), 1), stalls=stalls)


@pytest.mark.parametrize(("features", "weight_bits"), [("state", 1), ("state", 3), ("pooled", 2)])
@pytest.mark.parametrize("lanes", [40, 20, 14, 5])
def test_baked_weights_match_the_model(lanes, features, weight_bits):
    network = random_network(
        neurons=40, outputs=6, counts=2, features=features, weight_bits=weight_bits
    )
    assert_equals_model(network, lanes, baked=True, stalls=0.3)


def test_a_lag_in_block_ram_matches_the_model():
    network = random_network(neurons=3, lags=(1, 40), levels=30)
    assert_equals_model(network, 3, lengths=(100, 50), stalls=0.3)


@pytest.mark.parametrize(("lanes", "shift"), [(1, 0), (4, 1), (12, 2)])
def test_closed_loop_feedback_rounds_and_clips_as_the_model_does(lanes, shift):
    """Small shifts put many scores on a rounding tie, of either sign, and many out of range."""
    network = random_network(
        channels=3, outputs=2, heads=0, feedback_shift=shift, input_bits=4, levels=16, lags=(0, 1)
    )
    (piece,) = check_vectors(network, (40,))
    free = np.random.default_rng(0).random(40) < 0.8
    free[0] = True
    backend = create_backend(network, lanes, stalls=0.2)
    scores = backend.run([replace(piece, free=free)] * 2)[0].scores
    assert backend.mismatches == 0
    assert np.abs(scores).max() > 8 << shift
    assert not shift or set(np.sign(scores[scores % (1 << shift) == 1 << shift - 1])) == {-1, 1}


@pytest.mark.parametrize("features", ["state", "pooled"])
@pytest.mark.parametrize("lanes", [1, 4, 6, 12])
def test_there_is_no_idle_cycle_between_steps_or_series(lanes, features):
    network = random_network(features=features, outputs=9)
    backend = create_backend(network, lanes)
    observed = backend.simulate_pieces(check_vectors(network, (1,) * 30 + (10,)))
    assert set(np.diff(observed.input_cycles)) == {12 // lanes}
    assert observed.output_cycles[-1] - observed.input_cycles[-1] == backend.circuit.core.latency


def test_check_core_measures_the_cycles_per_step():
    assert check_core(Design(random_network(neurons=30), 4)).cycles_per_step == 8


@pytest.mark.parametrize("features", ["state", "last", "pooled"])
def test_a_series_in_two_pieces_gives_the_same_scores(features):
    network = random_network(features=features, lags=(0, 2))
    (piece,) = check_vectors(network, (10,))
    backend = create_backend(network, 4)
    (whole,) = backend.run([piece])
    halves = backend.run([Piece(piece.samples[:5], last=False)])
    halves += backend.run([Piece(piece.samples[5:])])
    assert np.array_equal(np.vstack([half.scores for half in halves]), whole.scores)


@pytest.mark.parametrize("lanes", [1, 5, 12])
def test_a_core_built_with_zero_weights_loads_full_scale_ones(lanes):
    network = random_network(outputs=7, weight_bits=6, bias_bits=9)
    readout = network.readout
    zero_readout = replace(readout, weights=0 * readout.weights, bias=0 * readout.bias)
    backend = create_backend(replace(network, readout=zero_readout), lanes)
    pieces = check_vectors(network, (8,))
    assert not backend.run(pieces)[0].scores.any()
    backend.load_weights(network)
    assert np.array_equal(backend.run(pieces)[0].scores, Reference(network).run(pieces)[0].scores)


def test_weights_for_another_reservoir_are_rejected():
    with pytest.raises(InputError, match="different circuit"):
        create_backend(random_network(0), 4).load_weights(random_network(1))


def test_a_rejected_call_leaves_the_open_series_unchanged():
    network = random_network(features="pooled", max_length=8)
    (piece,) = check_vectors(network, (8,))
    backend = create_backend(network, 4)
    backend.run([Piece(piece.samples[:5], last=False)])
    with pytest.raises(InputError, match="longer than the 8"):
        backend.run([Piece(piece.samples[:2], last=False), Piece(piece.samples[:2])])
    with pytest.raises(InputError, match="unfinished"):
        backend.load_weights(network)
    (results,) = backend.run([Piece(piece.samples[5:])])
    assert np.array_equal(results.scores, Reference(network).feed(piece).scores)
    assert backend.mismatches == 0


def test_a_series_too_long_for_the_accumulators_is_flagged():
    network = random_network(features="pooled", max_length=4)
    pieces = [Piece(np.zeros((length, 1), int)) for length in (4, 5, 1, 9, 4)]
    observed = CoreSimulator(Design(network, 6), engine="amaranth").run(pieces)
    assert observed.overflow.ravel().tolist() == [0, 1, 0, 1, 0]


@pytest.mark.parametrize(("window", "hop"), [(1, 1), (5, 2), (4, 4), (3, 7), (8, 1)])
def test_the_core_cuts_recordings_into_windows(window, hop):
    network = random_network(neurons=4, features="pooled", lags=(0, 1), window=window, hop=hop)
    recordings = check_vectors(network, (23, 2, 12))
    windows = [
        Piece(recording.samples[start : start + window])
        for recording in recordings
        for start in range(0, len(recording.samples) - window + 1, hop)
    ]
    expected = np.vstack([results.scores for results in Reference(network).run(windows)])
    for lanes, stalls in (1, 0), (4, 0.5):
        circuit = CoreSimulator(Design(network, lanes), engine="amaranth", stalls=stalls)
        assert np.array_equal(circuit.run(recordings, frame=True).sent_scores, expected)
        assert np.array_equal(circuit.run(windows).sent_scores, expected)


@pytest.mark.parametrize(
    ("lanes", "baked", "message"),
    [
        (0, False, "lanes must be from 1 to 12"),
        (13, False, "not 13"),
        (1, True, "more than 1 lanes"),
    ],
)
def test_invalid_hardware_parameters_are_rejected(lanes, baked, message):
    with pytest.raises(InputError, match=message):
        Design(random_network(), lanes, baked)


def test_baked_trees_spend_no_extra_cycles_inside_a_feedback_loop():
    settings = {"neurons": 40, "outputs": 1, "heads": 0}
    open_loop, closed_loop = (
        check_core(Design(random_network(**settings, feedback_shift=shift), 40, baked=True))
        for shift in (None, 2)
    )
    assert closed_loop.latency_cycles < open_loop.latency_cycles
