"""The block core matches the model in every state, score and winner, and meets its rate."""

from dataclasses import replace

import numpy as np
import pytest
from amaranth import Module, Signal
from amaranth.sim import Simulator
from hypothesis import given, settings
from hypothesis import strategies as st

from intesn.errors import InputError
from intesn.hardware.design import Design
from intesn.network import Piece, Pooling, Reference
from intesn.network.vectors import check_vectors
from intesn.rtl.block.counters import LFSR_TAPS
from intesn.rtl.block.lanes import add_saturating_adder
from intesn.sim import RtlBackend
from intesn.sim.circuit import CoreSimulator
from intesn.sim.examples import invert_weights, random_network


def create_backend(network, lanes, stalls=0.0):
    return RtlBackend(Design(network, lanes), engine="amaranth", stalls=stalls)


def assert_equals_model(network, lanes, lengths=(1, 27, 12, 1, 2), stalls=0.0):
    backend = create_backend(network, lanes, stalls)
    results = backend.run(check_vectors(network, lengths))
    assert backend.first_difference is None
    assert [len(result.scores) for result in results] == [1] * len(lengths)


@pytest.mark.parametrize("lanes", [1, 3, 4, 8, 14])
def test_series_shorter_and_longer_than_a_block_match_the_model(lanes):
    network = random_network(neurons=14, chain=4, counts=2, lags=(0, 1, 3), levels=8)
    assert_equals_model(network, lanes, stalls=0.3)


@settings(max_examples=25)
@given(
    seed=st.integers(0, 999),
    neurons=st.integers(1, 16),
    lane_fraction=st.floats(0, 1),
    kappa=st.sampled_from([1, 2, 3, 8, 31]),
    chain=st.sampled_from([1, 2, 3, 8]),
    extra_steps=st.sampled_from([0, 1, 7, 16]),
    channels=st.integers(1, 3),
    lags=st.sampled_from([(0,), (0, 1), (2, 5)]),
    levels=st.sampled_from([1, 2, 5, 32, 33]),
    counts=st.integers(1, 3),
    shape=st.sampled_from([(1, 0), (1, 1), (3, 0), (2, 1), (5, 1), (6, 2), (9, 1)]),
    weight_bits=st.integers(1, 7),
    bias_bits=st.sampled_from([1, 4, 20]),
    stalls=st.sampled_from([0, 0.5, 0.9]),
)
def test_random_networks_match_the_model_under_random_stalls(
    seed, lane_fraction, extra_steps, shape, stalls, **settings
):
    block = settings["chain"] + extra_steps
    network = random_network(seed, outputs=shape[0], heads=shape[1], block=block, **settings)
    lanes = max(round(lane_fraction * network.neurons), 1)
    assert_equals_model(network, lanes, (1, 2 * block + 1, block, 2), stalls)


@pytest.mark.parametrize(
    ("channels", "lags", "levels"), [(1, (0, 1, 7), 64), (3, (0,), 5), (2, (3, 8), 27)]
)
def test_serial_taps_match_the_model(channels, lags, levels):
    network = random_network(
        neurons=16, chain=2, channels=channels, lags=lags, levels=levels, input_bits=9, kappa=9
    )
    assert Design(network, 1).plan.tap_cycles > 1
    assert_equals_model(network, 1, (1, 30, 3))


@pytest.mark.parametrize(("block", "by_tap"), [(2, True), (9, True), (70, False)])
def test_a_single_lane_reads_its_tap_from_a_shallow_or_deep_buffer(block, by_tap):
    lags = 0, 1, 2, 3, 5
    network = random_network(neurons=36, chain=2, lags=lags, levels=16, counts=2, block=block)
    assert Design(network, 1).plan.buffers_by_tap == by_tap
    assert_equals_model(network, 1, (1, block + 3, 2), stalls=0.3)


def test_replicated_registers_and_several_trees_match_the_model():
    network = random_network(neurons=54, chain=3, counts=3, outputs=4, lags=(0, 1))
    assert Design(network, 27).plan.multiplier_count > 16
    assert_equals_model(network, 27, (14, 3))


def test_a_short_series_waits_for_the_mac():
    network = random_network(neurons=4, chain=2, counts=2, outputs=9, block=18)
    assert_equals_model(network, 4, (18, 1, 18, 2))


@pytest.mark.parametrize("lanes", [1, 6])
def test_results_wait_for_a_slow_reader(lanes):
    assert_equals_model(random_network(neurons=6, chain=2, block=2), lanes, (1,) * 14, 0.98)


def test_lfsr_counters_count_a_whole_block():
    for bits, feedback in LFSR_TAPS.items():
        state, visited = 0, set()
        while state not in visited:
            visited.add(state)
            state = state << 1 & (1 << bits) - 1 | (sum(state >> k & 1 for k in feedback) + 1) % 2
        assert len(visited) == (1 << bits) - 1
    network = random_network(neurons=12, chain=2, counts=4, outputs=1, block=127)
    always_outside = replace(network.pooling, low=np.full((4, 12), 3), high=np.full((4, 12), -3))
    assert Design(network, 12).plan.uses_lfsr_counters
    assert_equals_model(replace(network, features=always_outside), 12, (127,))


def test_weights_in_several_pages_load_and_read_back():
    network = random_network(neurons=130, chain=2, counts=4, outputs=4, weight_bits=9, block=8)
    backend = RtlBackend(Design(network, 1))
    assert Design(network, 1).plan.weight_row_count > 1024
    pieces = check_vectors(network, (11, 3))
    before = backend.run(pieces)
    backend.load_weights(invert_weights(network))
    assert not np.array_equal(backend.run(pieces)[0].scores, before[0].scores)
    assert backend.mismatches == 0


@pytest.mark.parametrize(
    ("lanes", "steps"), [(16, 24), (16, 72), (8, 24), (4, 47), (1, 24), (8, 3)]
)
def test_back_to_back_series_take_the_planned_cycles(lanes, steps):
    network = random_network(neurons=16, chain=4, block=24, lags=(0, 1, 2))
    design = Design(network, lanes)
    observed = create_backend(network, lanes).simulate_pieces(check_vectors(network, (steps,) * 7))
    assert set(np.diff(observed.output_cycles)[1:]) == {design.clocks(steps)}
    assert steps < 24 or lanes < 16 or set(np.diff(observed.input_cycles)) == {1}


def test_one_sample_per_cycle_is_sustained_with_a_shorter_last_block():
    network = random_network(neurons=8, chain=4, block=24, counts=3, outputs=4)
    network = replace(network, design_hints=replace(network.design_hints, typical_steps=47))
    observed = create_backend(network, 8).simulate_pieces(check_vectors(network, (47,) * 5))
    assert Design(network, 8).clocks(47) == 47
    assert set(np.diff(observed.input_cycles)) == {1}


@pytest.mark.parametrize("lanes", [4, 12])
def test_a_series_in_pieces_equals_the_whole(lanes):
    network = random_network(chain=4, counts=2, lags=(0, 2))
    (piece,) = check_vectors(network, (30,))
    backend = create_backend(network, lanes)
    for part in np.split(piece.samples[:-1], [5, 12, 26]):
        backend.run([Piece(part, last=False)])
    (results,) = backend.run([Piece(piece.samples[-1:])])
    assert np.array_equal(results.scores, Reference(network).feed(piece).scores)
    assert backend.mismatches == 0


@pytest.mark.parametrize(("length", "lanes"), [(15, 8), (16, 2), (17, 1)])
def test_the_largest_scores_do_not_overflow(length, lanes):
    network = random_network(
        neurons=8, chain=2, block=15, outputs=2, bias_bits=6, max_length=length
    )
    chains = replace(network.chains, part=np.zeros((1, 8), int))
    always_outside = Pooling(low=np.full((1, 8), 3), high=np.full((1, 8), -3), chains=chains)
    weights, bias = np.repeat([[-4], [3]], 8, axis=1), np.array([-32, 31])
    readout = replace(network.readout, weights=weights, bias=bias)
    network = replace(network, features=always_outside, readout=readout)
    (results,) = create_backend(network, lanes).run(check_vectors(network, (length,)))
    assert results.scores.tolist() == [[-64 * length, 55 * length]]


@pytest.mark.parametrize(
    ("bias", "winner"), [([5] * 4, 0), ([-7, -3, -7, -3], 1), ([-8, -7, -6, -5], 3)]
)
def test_the_argmax_handles_ties_and_negative_scores_without_sending_scores(bias, winner):
    network = random_network(neurons=2, chain=2, outputs=4, sends_scores=False)
    readout = replace(network.readout, weights=0 * network.readout.weights, bias=np.array(bias))
    network = replace(network, readout=readout)
    observed = create_backend(network, 2).simulate_pieces(check_vectors(network, (3, 1)))
    assert observed.winners.tolist() == [[winner]] * 2
    assert observed.sent_scores.size == 0


def test_a_series_too_long_for_the_scores_is_flagged():
    network = random_network(chain=2, block=3, max_length=4)
    pieces = [Piece(np.zeros((length, 1), int)) for length in (4, 5, 1, 9, 4)]
    observed = CoreSimulator(Design(network, 6), engine="amaranth").run(pieces)
    assert observed.overflow.ravel().tolist() == [0, 1, 0, 1, 0]


def test_chains_cannot_be_baked():
    with pytest.raises(InputError, match="cannot be baked"):
        Design(random_network(chain=2), 12, baked=True)


@pytest.mark.parametrize("kappa", [1, 3, 6, 31])
def test_a_lane_clips_every_sum(kappa):
    m, values = Module(), range(-kappa, kappa + 1)
    x, increment, y = Signal(values), Signal(values), Signal(values)
    m.d.comb += y.eq(add_saturating_adder(m, increment, x, kappa))

    async def check_all_sums(context):
        for increment_value in values:
            context.set(increment, increment_value)
            await context.tick()
            for x_value in values:
                context.set(x, x_value)
                assert context.get(y) == min(max(x_value + increment_value, -kappa), kappa)

    simulator = Simulator(m)
    simulator.add_clock(1e-8)
    simulator.add_testbench(check_all_sums)
    simulator.run()
