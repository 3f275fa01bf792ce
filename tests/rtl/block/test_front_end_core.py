"""A whole network with a front end, in the circuit and in each way that the model can run."""

from dataclasses import replace

import numpy as np
import pytest

from intesn.design import Design
from intesn.errors import InputError
from intesn.network import FrontEnd, Piece, Reference, Results, load_model, save_model
from intesn.network.batched import BatchedReference
from intesn.network.front_end import STEP_BITS
from intesn.network.vectors import check_vectors
from intesn.sim import RtlBackend
from intesn.sim.examples import random_network
from intesn.sim.rtl_backend import check_core

DECIMATION = 3


def make_network(window=5, hop=2, tail=2, *, windowed=False, neurons=8):
    front_end = FrontEnd(
        channels=1,
        input_bits=12,
        decimation=DECIMATION,
        damping=np.array([2, 1]),
        stiffness=np.array([3072, 16384]),
        slope_distance=1,
        dynamic_range=60,
        floor=150,
        window=window,
        hop=hop,
        tail=0 if windowed else tail,
    )
    shape = {
        "channels": front_end.output_count,
        "input_bits": STEP_BITS,
        "levels": 24,
        "lags": (0, 2),
    }
    base = random_network(1, neurons=neurons, chain=4, counts=2, window=window, hop=hop, **shape)
    sample_counts = [count * DECIMATION if windowed else None for count in (window, hop)]
    return replace(base, front_end=front_end, window=sample_counts[0], hop=sample_counts[1])


def test_clips_in_pieces_give_the_models_states_and_scores():
    network = make_network()
    first, *remaining = check_vectors(network, (20, 1, 6))
    backend = RtlBackend(Design(network, 4), engine="amaranth", stalls=0.3)
    for start, end in (0, 2), (2, 13), (13, 20):
        (result,) = backend.run([Piece(first.samples[start:end], last=end == 20)])
    scores = [results.scores for results in [result, *backend.run(remaining)]]
    assert backend.mismatches == 0
    assert np.array_equal(
        scores, [results.scores for results in Reference(network).run([first, *remaining])]
    )
    assert len(np.unique(scores, axis=0)) == 3


@pytest.mark.parametrize(("window", "hop"), [(5, 2), (3, 3), (2, 4)])
def test_a_recording_that_ends_within_a_step_gives_no_window_for_that_step(window, hop):
    network = make_network(window, hop, windowed=hop >= window)
    backend = RtlBackend(Design(network, 2), engine="amaranth", stalls=0.2)
    for extra_samples, windows in (-1, 1), (0, 2):
        (recording,) = check_vectors(
            network, ((window + hop) * DECIMATION + extra_samples,), seed=windows
        )
        assert len(backend.run_windows(recording.samples).winners) == windows
    assert backend.mismatches == 0


@pytest.mark.parametrize(("lanes", "filters_set_the_rate"), [(8, True), (1, False)])
def test_the_stated_rate_and_latency_are_those_of_the_circuit(lanes, filters_set_the_rate):
    network = make_network(neurons=16)
    cycles = check_core(Design(network, lanes)).cycles_per_step
    assert (cycles == network.front_end.cycles_per_sample) == filters_set_the_rate


def test_the_batched_model_gives_the_same_scores():
    network = make_network()
    pieces = check_vectors(network, tuple(range(20, 40)))
    runs = (
        Results.concatenate(model(network).run(pieces)) for model in (Reference, BatchedReference)
    )
    assert np.array_equal(*(results.scores for results in runs))


def test_the_model_file_and_the_identity_hold_the_front_end(tmp_path):
    network = make_network()
    save_model(network, tmp_path / "model.npz")
    identity = Design(load_model(tmp_path / "model.npz"), 2).identity
    deeper = replace(network, front_end=replace(network.front_end, dynamic_range=61))
    assert identity == Design(network, 2).identity != Design(deeper, 2).identity


def test_windows_must_be_whole_steps():
    with pytest.raises(InputError, match="must be the front end's"):
        replace(make_network(windowed=True), window=14)
