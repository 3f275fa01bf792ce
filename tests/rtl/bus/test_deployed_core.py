"""The scaler and the label debouncer, against exact arithmetic and ``hold_labels``."""

from fractions import Fraction

import numpy as np
import pytest
from amaranth.sim import Simulator

from intesn import Counts, hold_labels
from intesn.hardware.deployment import Deployment
from intesn.hardware.design import Design
from intesn.rtl.bus.deployed_core import LabelDebouncer, Scaler
from intesn.sim.examples import random_network


def stream_payloads(circuit, payloads):
    """Return the circuit's outputs for ``payloads``, with random stalls on both sides."""
    rng, pending, outputs = np.random.default_rng(0), list(payloads), []

    async def run_bench(context):
        offered = False
        while len(outputs) < len(payloads):
            offered = bool(pending) and (offered or rng.random() < 0.7)
            context.set(circuit.i.valid, offered)
            context.set(circuit.i.payload, pending[0] if offered else {})
            context.set(circuit.o.ready, bool(rng.random() < 0.7))
            if context.get(circuit.o.valid & circuit.o.ready):
                outputs.append(context.get(circuit.o.payload))
            if context.get(circuit.i.valid & circuit.i.ready):
                offered, _ = False, pending.pop(0)
            await context.tick()

    simulator = Simulator(circuit)
    simulator.add_clock(1e-6)
    simulator.add_testbench(run_bench)
    simulator.run()
    return outputs


@pytest.mark.parametrize(
    "counts",
    [
        Counts(4, 0, 9, False),
        Counts(1, 100, 8, True),
        Counts(8 / 3, 90, 8, True),
        Counts(0.25, 0, 7),
    ],
)
def test_the_scaler_rounds_to_even_and_clips(counts):
    deployment = Deployment(Design(random_network(), 1), counts)
    all_counts = range(deployment.counts.range[0], deployment.counts.range[1] + 1)
    scale, zero = Fraction(counts.scale[0]).limit_denominator(), int(counts.zero[0])
    expected = [min(max(round((count - zero) / scale), -32), 31) for count in all_counts]
    steps = stream_payloads(
        Scaler(deployment), [{"sample": [count], "last": count & 1} for count in all_counts]
    )
    assert [(step.sample[0], step.last) for step in steps] == [
        (sample, count & 1) for sample, count in zip(expected, all_counts, strict=True)
    ]
    assert deployment.to_samples(np.array(all_counts)[:, None]).ravel().tolist() == expected


@pytest.mark.parametrize("hold", [2, 3, 4])
def test_the_debouncer_treats_unknown_as_one_label(hold):
    rng = np.random.default_rng(hold)
    winners, unknown = rng.choice([0, 0, 0, 1, 2], 400), rng.random(100).repeat(4) < 0.3
    results = [
        {"winners": [int(winner)], "unknown": [int(flag)], "scores": [index, 0, 0], "last": 1}
        for index, (winner, flag) in enumerate(zip(winners, unknown, strict=True))
    ]
    design = Design(random_network(chain=2, outputs=4, novelty=1), 1)
    outputs = stream_payloads(LabelDebouncer(Deployment(design, hold=hold)), results)
    labels = [-1 if result.unknown[0] else result.winners[0] for result in outputs]
    assert labels == hold_labels(np.where(unknown, -1, winners), hold).tolist()
    assert [result.winners[0] for result in outputs] == hold_labels(winners, hold, unknown).tolist()
    assert [result.scores[0] for result in outputs] == list(range(400))


def test_the_debouncer_restarts_with_each_series():
    steps = (0, 0), (1, 1), (2, 0), (1, 0), (1, 0)
    results = [{"winners": [winner], "last": last} for winner, last in steps]
    outputs = stream_payloads(
        LabelDebouncer(Deployment(Design(random_network(), 1), hold=2)), results
    )
    assert [result.winners[0] for result in outputs] == [0, 0, 2, 2, 1]
