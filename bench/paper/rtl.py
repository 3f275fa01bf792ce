"""Each task on the core in RTL simulation, with every state, score and winner compared."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from bench.paper import classification, datasets, generators, images, recall
from bench.paper.experiment import Options, Row, try_measurement
from intesn.errors import MismatchError
from intesn.hardware.design import Design
from intesn.network import Encoder, Network, Piece, TableCode, Tap
from intesn.network.readout import create_zero_readout
from intesn.sim import RtlBackend

COLUMNS = ("task", "neurons", "lanes", "series", "steps", "mismatches")
TEST_CASES = 20
STORED_IMAGES = 8
RECALLED_TOKENS = 1000
LANES = 7  # Seven divides neither 800 nor 6,400, so the last row is padded.


class Job(NamedTuple):
    design: Design
    pieces: list[Piece]


def make_recall_job() -> Job:
    rng = np.random.default_rng(0)
    network = recall.train_intesn(max(recall.SIZES), rng, recall.TRAINING_STEPS)
    return Job(Design(network, 1), [Piece(rng.integers(recall.TOKENS, size=(RECALLED_TOKENS, 1)))])


def make_classification_job(name: str, neurons: int) -> Job:
    """Select evenly spaced test cases, since some files are sorted by class."""
    train, test = datasets.load_splits(name)
    network = classification.train_intesn(train, neurons, seed=0)
    indices = np.linspace(0, len(test.cases) - 1, TEST_CASES, dtype=int)
    pieces = [Piece(network.to_samples(test.cases[index])) for index in indices]
    return Job(Design(network, LANES), pieces)


def make_generator_job(name: str) -> Job:
    history, _ = generators.make_series(name)
    network = generators.train_intesn(history, seed=0)
    return Job(Design(network, 4), [generators.make_closed_loop_input(history)])


def make_image_job(neurons: int, kappa: int) -> Job:
    """The item memory holds the images' increments, so token ``k`` stores image ``k``."""
    increments, _ = images.encode_images(images.load_patches()[:STORED_IMAGES], neurons, seed=0)
    code = TableCode(table=increments[None])
    network = Network(
        task="regress",
        encoder=Encoder(channels=1, input_bits=8, levels=STORED_IMAGES, taps=(Tap(),), code=code),
        kappa=kappa,
        features="last",
        readout=create_zero_readout(1, 0, neurons, weight_bits=1, bias_bits=1),
    )
    return Job(Design(network, 8), [Piece(np.arange(STORED_IMAGES)[:, None])])


def iter_jobs() -> Iterator[tuple[str, Callable[[], Job]]]:
    yield "recall, 16 heads", make_recall_job
    for name, title in datasets.NAMES.items():
        yield title, partial(make_classification_job, name, classification.NEURONS)
    large_neuron_count = classification.get_large_neuron_count("ECG200")
    yield "ECG, large", partial(make_classification_job, "ECG200", large_neuron_count)
    for name in generators.SERIES:
        yield (
            f"{name}, {generators.CLOSED_LOOP_STEPS} free steps",
            partial(make_generator_job, name),
        )
    for neurons, kappa in images.SETTINGS:
        yield f"images, kappa {kappa}", partial(make_image_job, neurons, kappa)


def simulate_job(job: Callable[[], Job]) -> Row:
    design, pieces = job()
    backend = RtlBackend(design)
    backend.run(pieces)
    if backend.mismatches:
        raise MismatchError(f"{backend.mismatches:,} states or results differ from the model's")
    return {
        "neurons": design.network.neurons,
        "lanes": design.lanes,
        "series": len(pieces),
        "steps": sum(len(piece.samples) for piece in pieces),
        "mismatches": backend.mismatches,
    }


def run(options: Options) -> list[Row]:
    return [
        {"task": task} | try_measurement(task, partial(simulate_job, job))
        for task, job in iter_jobs()
    ]


def plot_figures(rows: list[Row]) -> dict[str, Figure]:
    return {}
