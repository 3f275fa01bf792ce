"""Windows in the cores: their results, and the rate and latency that a steady source sees."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from intesn.errors import InputError
from intesn.hardware.design import Design
from intesn.hardware.plans.block import SLOWDOWN_DIVISOR
from intesn.network import Piece, Reference
from intesn.network.vectors import check_vectors
from intesn.sim import RtlBackend
from intesn.sim.examples import random_network


def create_backend(network, lanes, stalls=0.0):
    return RtlBackend(Design(network, lanes), engine="amaranth", stalls=stalls)


def assert_stated_timing(network, lanes, steps):
    """Assert the stated latency, and that samples wait only above the stated rate."""
    backend = create_backend(network, lanes)
    core = backend.circuit.core
    assert backend.measure_streaming(core.clocks_per_sample, steps) == (0, core.latency)
    if 1 < core.clocks_per_sample <= 12:
        # The source gains one cycle per sample, so the buffers need a long run to fill.
        step_counts = (steps << doubling for doubling in range(1, 7))
        assert any(
            backend.measure_streaming(core.clocks_per_sample - 1, step_count)[0]
            for step_count in step_counts
        )
    assert backend.first_difference is None


@settings(max_examples=15)
@given(
    seed=st.integers(0, 999),
    window=st.integers(1, 24),
    hop=st.sampled_from([1, 2, 5, 12, 16, 27]),
    lanes=st.sampled_from([1, 2, 3, 4]),
    chain=st.sampled_from([None, 1, 2, 3, 4]),
    block=st.sampled_from([6, 13, 40]),
    outputs=st.sampled_from([1, 2, 7]),
)
def test_any_window_hop_and_lanes_keep_the_stated_rate_and_latency(seed, lanes, **settings):
    network = random_network(seed, neurons=4, features="pooled", counts=2, lags=(0, 3), **settings)
    assert_stated_timing(network, lanes, network.window + 3 * network.hop + 2)


@pytest.mark.parametrize(("window", "hop", "lanes"), [(8, 4, 1), (17, 7, 2)])
def test_a_hop_shorter_than_two_cycles_per_class_keeps_the_stated_timing(window, hop, lanes):
    network = random_network(neurons=4, chain=2, outputs=9, novelty=2, window=window, hop=hop)
    assert Design(network, lanes).plan.cycles_per_output == 1
    assert_stated_timing(network, lanes, window + 3 * hop)


@pytest.mark.parametrize(("typical_steps", "lanes"), [(20, 3), (20, 12), (27, 6), (3, 12)])
def test_typical_series_keep_the_stated_rate_and_latency(typical_steps, lanes):
    network = random_network(chain=4, block=20, lags=(0, 1, 2))
    network = replace(
        network, design_hints=replace(network.design_hints, typical_steps=typical_steps)
    )
    assert_stated_timing(network, lanes, 4 * typical_steps)


@pytest.mark.parametrize("lanes", [1, 4, 12])
@pytest.mark.parametrize("windows", [{}, {"window": 3, "hop": 2}])
def test_a_result_at_every_step_keeps_the_stated_rate_and_latency(windows, lanes):
    assert_stated_timing(random_network(heads=0, **windows), lanes, 30)


@pytest.mark.parametrize(("window", "hop", "lanes"), [(7, 3, 2), (8, 2, 3), (5, 5, 1), (4, 9, 8)])
def test_recordings_and_series_alternate_under_stalls(window, hop, lanes):
    """A recording may end anywhere, and be step_counts than the scores could hold."""
    network = random_network(
        neurons=8, chain=4, counts=2, lags=(0, 2), window=window, hop=hop, max_length=window
    )
    backend = create_backend(network, lanes, stalls=0.6)
    (piece,) = check_vectors(replace(network, max_length=99), (24,))
    for steps in 24, window - 1, window + hop, 1, window + 2:
        results = backend.run_windows(piece.samples[-steps:])
        assert len(results.winners) == len(range(window, steps + 1, hop))
        backend.run([Piece(piece.samples[:window])])
    assert backend.first_difference is None


def test_a_sliding_window_is_the_difference_of_two_series():
    network = random_network(chain=4, counts=2, lags=(0, 5), window=11, hop=4)
    (recording,) = check_vectors(network, (40,))
    model = Reference(network)
    ends = [model.feed(Piece(recording.samples[:end])).scores[0] for end in range(1, 41)]
    sums = np.array([0 * ends[0], *ends])
    assert np.array_equal(
        model.run_windows(recording.samples).scores, (sums[11:] - sums[:-11])[::4]
    )


@pytest.mark.parametrize(
    ("window", "neurons", "lanes", "classes"),
    [(64, 64, 1, 3), (64, 64, 1, 18), (32, 64, 4, 9), (90, 64, 8, 6), (2048, 80, 1, 9)],
)
def test_a_hop_of_a_quarter_window_costs_at_most_a_quarter_more(window, neurons, lanes, classes):
    sizes = {"neurons": neurons, "outputs": classes, "chain": 8, "counts": 4, "block": 250}
    disjoint, sliding = (
        Design(random_network(window=window, hop=hop, **sizes), lanes).clocks_per_sample
        for hop in (window, window // 4)
    )
    assert disjoint <= neurons // lanes * (1 + 1 / SLOWDOWN_DIVISOR)
    assert sliding <= 1.25 * disjoint


def test_the_counts_of_overlapping_windows_have_no_parts():
    with pytest.raises(InputError, match="part must be 0"):
        replace(random_network(chain=2), window=8, hop=2)
