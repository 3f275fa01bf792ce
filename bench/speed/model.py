"""The reference model beside reservoirpy, and the two simulators. One thread."""

import sys
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from reservoirpy import nodes
from threadpoolctl import threadpool_limits

from bench.metric import Metric, time_best_run
from intesn.hardware.design import Design
from intesn.network import Network, Piece, Reference
from intesn.network.reservoir import Reservoir
from intesn.sim import RtlBackend
from intesn.training.recall import ALPHABET_SIZE, train_benchmark_network, train_recall

STEPS, PEER_STEPS = 100_000, 10_000


def generate_tokens(step_count: int) -> Piece:
    return Piece(
        np.random.default_rng(step_count).integers(ALPHABET_SIZE, size=(step_count, 1)), last=False
    )


def compare_with_reservoirpy(neurons: int) -> Iterator[Metric]:
    """Time both models as they store every state, and then every score and the best class."""
    network, piece = train_recall(neurons, tokens=10_000), generate_tokens(STEPS)
    one_hot = np.eye(ALPHABET_SIZE)[piece.samples[:PEER_STEPS, 0]]
    peer = nodes.Reservoir(neurons, seed=0)
    readout = nodes.Ridge(1e-3).fit(peer.run(one_hot), one_hot)
    reservoir, model = Reservoir(network.encoder, network.kappa), Reference(network)
    for name, run_model, run_peer, target in (
        ("states", lambda: reservoir.compute_states(piece.samples), lambda: peer.run(one_hot), 200),
        ("27 classes", lambda: model.feed(piece), lambda: readout.run(peer.run(one_hot)), 50),
    ):
        rate, peer_rate = STEPS / time_best_run(run_model, 7), PEER_STEPS / time_best_run(run_peer)
        yield Metric(f"N={neurons}, {name}: model", rate / 1e6, "M steps/s")
        yield Metric(f"N={neurons}, {name}: reservoirpy", peer_rate / 1e6, "M steps/s")
        yield Metric(f"N={neurons}, {name}: ratio", rate / peer_rate, "x", minimum=target)


def measure_peak_megabytes(network: Network, step_count: int) -> float:
    model, piece = Reference(network), generate_tokens(STEPS)
    model.feed(piece)
    tracemalloc.start()
    for _ in range(step_count // STEPS):
        model.feed(piece)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure_scaling(network: Network) -> Iterator[Metric]:
    short_peak, long_peak = (
        measure_peak_megabytes(network, 10**6),
        measure_peak_megabytes(network, 10**8),
    )
    yield Metric("Peak memory, a stream of 100 M steps", long_peak, "MB", maximum=1.1 * short_peak)

    def time_feed(network: Network, step_count: int) -> float:
        return time_best_run(partial(Reference(network).feed, generate_tokens(step_count)))

    base_seconds, large_network = (
        time_feed(network, STEPS),
        train_recall(10 * network.neurons, tokens=1000),
    )
    yield Metric(
        "Time for 10 times the steps",
        time_feed(network, 10 * STEPS) / base_seconds,
        "x",
        maximum=12,
    )
    yield Metric(
        "Time for 10 times the neurons",
        time_feed(large_network, STEPS) / base_seconds,
        "x",
        maximum=12,
    )


def measure_simulators(network: Network) -> Iterator[Metric]:
    design, rates = Design(network, 12), {}
    for engine, step_count in ("amaranth", 40), ("compiled", 5000):
        backend = RtlBackend(design, engine=engine)
        rates[engine] = (
            step_count
            * design.rows
            / time_best_run(partial(backend.run, [generate_tokens(step_count)]))
        )
        if backend.mismatches:
            sys.exit(f"the {engine} simulator disagrees with the model")
        yield Metric(f"Benchmark core, {engine} simulator", rates[engine], "clocks/s")
    yield Metric("Simulators: ratio", rates["compiled"] / rates["amaranth"], "x", minimum=100)


def measure_model(directory: Path) -> Iterator[Metric]:
    with threadpool_limits(1):
        for neurons in 300, 1000:
            yield from compare_with_reservoirpy(neurons)
        network = train_benchmark_network()
        yield from measure_scaling(network)
        yield from measure_simulators(network)
