"""The novelty score, the ``unknown`` flag and the alarm: the equation, the model and the core."""

from dataclasses import replace

import numpy as np
import pytest

from intesn.errors import InputError
from intesn.hardware.design import Design
from intesn.hardware.words import result_format
from intesn.network import Piece, Reference, Results
from intesn.network.vectors import check_vectors
from intesn.rtl.bus import ZynqSystem
from intesn.sim import RtlBackend
from intesn.sim.amaranth_pins import AmaranthPins
from intesn.sim.examples import random_network
from intesn.sim.processor import Processor, run_self_test

LENGTHS = 1, 9, 4, 1, 1, 2, 7, 3


def set_bias(network, row, value):
    bias = network.readout.bias.copy()
    bias[row] = value
    return replace(network, readout=replace(network.readout, bias=bias))


def make_borderline_case(classes, novelty, heads, **settings):
    """Return a network with a novelty near zero, its series, their scores and their novelties."""
    shape = {"outputs": classes + novelty, "chain": 2, "block": 4, "counts": 2, "bias_bits": 9}
    base = set_bias(random_network(neurons=6, heads=0, **shape, **settings), classes, 0)
    pieces = check_vectors(base, LENGTHS)
    bias = np.where(np.arange(classes + novelty) < classes, base.readout.bias, 0)
    base = replace(base, readout=replace(base.readout, bias=bias))
    sums = Results.concatenate(Reference(base).run(pieces)).scores.tolist()
    distances = [row[classes] + sum(map(abs, row[classes + 1 :])) for row in sums]
    # This bias makes the novelty of the first series, which has one step, exactly zero.
    base = set_bias(base, classes, -distances[0])
    novelties = [
        total - distances[0] * length for total, length in zip(distances, LENGTHS, strict=True)
    ]
    network = replace(base, readout=replace(base.readout, head_count=heads, novelty_count=novelty))
    return network, pieces, np.array(sums)[:, :classes], np.array(novelties)


def find_mixed_case(*shape):
    """Return the first borderline case that has negative, zero and positive novelties."""
    cases = (make_borderline_case(*shape, seed=seed) for seed in range(20))
    return next(case for case in cases if set(np.sign(case[-1])) == {-1, 0, 1})


@pytest.mark.parametrize(
    ("classes", "novelty", "heads", "lanes", "stalls"),
    [(2, 1, 1, 6, 0), (3, 3, 1, 2, 0.5), (4, 2, 2, 1, 0), (0, 1, 0, 6, 0), (0, 5, 0, 3, 0.8)],
)
def test_the_core_and_the_model_follow_the_equation(classes, novelty, heads, lanes, stalls):
    network, pieces, scores, novelties = find_mixed_case(classes, novelty, heads)
    backend = RtlBackend(Design(network, lanes), engine="amaranth", stalls=stalls)
    results = Results.concatenate(backend.run(pieces))
    assert backend.first_difference is None
    assert results.flagged.tolist() == (novelties > 0).tolist()
    assert results.scores.tolist() == (scores if classes else novelties[:, None]).tolist()
    if classes:
        best = scores.reshape(len(pieces), heads, -1).argmax(axis=2)
        assert results.winners.tolist() == best.tolist()


@pytest.mark.parametrize(("classes", "heads"), [(2, 1), (0, 0)])
def test_the_most_negative_weights_do_not_overflow_the_novelty(classes, heads):
    network = random_network(
        neurons=4, chain=2, outputs=classes + 4, heads=heads, novelty=4, max_length=7
    )
    pooling = network.pooling
    always_outside = replace(pooling, low=0 * pooling.low + 3, high=0 * pooling.high - 3)
    always_outside = replace(
        always_outside, chains=replace(pooling.chains, part=0 * pooling.chains.part)
    )
    weights, bias = 0 * network.readout.weights - 4, 0 * network.readout.bias - 8
    weights[classes], bias[classes] = 3, 7
    readout = replace(network.readout, weights=weights, bias=bias)
    backend = RtlBackend(
        Design(replace(network, features=always_outside, readout=readout), 2), engine="amaranth"
    )
    (result,) = backend.run([Piece(np.zeros((7, 1), np.int32))])
    assert backend.first_difference is None
    assert result.flagged.all()
    assert classes or result.scores.item() == 7 * (4 * 3 + 7) + 3 * 7 * (4 * 4 + 8)


@pytest.mark.parametrize(("classes", "heads"), [(2, 1), (0, 0)])
def test_the_driver_reads_the_flag_through_a_zynqs_ports(classes, heads):
    network, pieces, _, novelties = find_mixed_case(classes, 3, heads)
    design = Design(network, 6)
    board = run_self_test(
        Processor(AmaranthPins(ZynqSystem(design, 200e6))), design, weight_sample=2
    )
    results = Results.concatenate(board.run(pieces))
    assert results.flagged.tolist() == (novelties > 0).tolist()
    assert classes or results.scores[:, 0].tolist() == novelties.tolist()


def test_only_a_readout_with_a_novelty_has_the_flag_and_another_identity():
    base = random_network(chain=2, outputs=4)
    classifier = replace(base, readout=replace(base.readout, novelty_count=1))
    detector = replace(base, readout=replace(base.readout, head_count=0, novelty_count=4))
    designs = [Design(network, 2) for network in (base, classifier, detector)]
    fields = [
        [(field.name, field.count) for field in result_format(design).fields] for design in designs
    ]
    flag_fields = [("last", 1), ("overflow", 1)]
    assert fields == [
        [("winners", 1), ("scores", 4), *flag_fields],
        [("winners", 1), ("scores", 3), ("unknown", 1), *flag_fields],
        [("winners", 0), ("scores", 1), ("alarm", 1), *flag_fields],
    ]
    assert len({design.identity for design in designs}) == 3


def test_a_ring_has_no_novelty():
    with pytest.raises(InputError, match="chains"):
        random_network(features="pooled", novelty=1)
