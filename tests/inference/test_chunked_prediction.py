"""Predicting in chunks gives the results of the whole recording."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

from intesn import hold_labels, load_model
from intesn.backends import open_backend
from intesn.data import Dataset
from intesn.data.chunked import ChunkedSeries, iter_chunks
from intesn.errors import DataWarning
from intesn.inference import chunking, predictor
from intesn.inference.comparison import ComparedBackend
from intesn.inference.hold import apply_hold
from intesn.inference.predictions import Predictions
from intesn.inference.predictor import Predictor
from intesn.network import Reference
from intesn.tasks import get_task
from tests.network.test_released import RELEASED

pytestmark = pytest.mark.filterwarnings("ignore::intesn.training.DataWarning")
MODEL_NAMES = [
    *("classify-series", "classify-steps", "classify-overlapping", "classify-disjoint"),
    *("classify-windows", "regress-series", "regress-windows", "forecast-horizon"),
    *("detect-windows", "sound-clips", "sound-overlapping", "sound-disjoint"),
]


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(predictor, "STREAM_BATCH_VALUES", 300)


def load_network(name):
    return load_model(RELEASED / f"format2-{name}.npz")


def split_into_chunks(values, chunk_steps):
    return ChunkedSeries(values.shape, lambda: iter_chunks(values, chunk_steps))


@pytest.mark.parametrize("is_circuit", [False, True])
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_chunks_give_the_rows_of_whole_recordings(name, is_circuit, small_batches):
    network, rng = load_network(name), np.random.default_rng(0)
    length_scale, amplitude = (20, 1000) if network.front_end else (1, 1)
    recordings = [
        np.rint(rng.normal(0, 100, (length * length_scale, network.channels))) * amplitude / 100
        for length in (211, 40, 97)
    ]
    backend = open_backend("model", network)
    # Any back end that is not a Reference is driven as a circuit is.
    backend = ComparedBackend(backend, network) if is_circuit else backend
    task, runner = get_task(network.task), Predictor(network, backend, keep_scores=True)
    expected = task.predict(runner, Dataset(series=recordings))
    chunked = [split_into_chunks(values, 7 * length_scale + 2) for values in recordings]
    assert_equal(vars(task.predict(runner, Dataset(series=chunked))), vars(expected))


@pytest.mark.parametrize("name", ["detect-windows", "sound-overlapping", "forecast-horizon"])
def test_peak_memory_does_not_grow_with_the_recording(name, monkeypatch):
    network = load_network(name)
    chunk_steps = 20_000 if network.front_end else 1000
    monkeypatch.setattr(chunking, "CHUNK_VALUES", chunk_steps)
    monkeypatch.setattr(predictor, "STREAM_BATCH_VALUES", chunk_steps)
    chunk = np.random.default_rng(0).integers(-2, 3, (chunk_steps, network.channels)) * 1.0
    runner = Predictor(network, open_backend("model", network))

    def measure_peak_bytes(chunk_count):
        shape = chunk_count * chunk_steps, network.channels
        series = ChunkedSeries(shape, lambda: (chunk.copy() for _ in range(chunk_count)))
        tracemalloc.start()
        for rows in runner.iter_predictions([series], get_task(network.task).decode):
            last_step = rows.steps[-1]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert last_step == len(series) - 1
        return peak

    measure_peak_bytes(1)  # The first run loads the kernels.
    assert measure_peak_bytes(40) < 1.5 * measure_peak_bytes(4)


def test_clipping_and_drift_are_each_reported_once_for_all_chunks():
    network = load_network("classify-overlapping")
    series = split_into_chunks(np.full((1000, 2), [0, 1e6]), 100)
    with pytest.warns(DataWarning) as warnings:
        Predictor(network, Reference(network)).predict([series], get_task("classify").decode)
    clipping, drift = (str(warning.message) for warning in warnings)
    assert clipping.startswith("1,000 of 2,000 values were clipped, most in channel 'ay'")
    assert "drifted" in drift


@pytest.mark.parametrize("batch_size", [1, 2, 5, 64])
@pytest.mark.parametrize("hold", [2, 4])
def test_a_hold_carries_over_from_one_batch_to_the_next(hold, batch_size):
    rng, indices = np.random.default_rng(0), np.arange(300)
    labels, unknown = rng.choice(list("aaab"), 300), rng.random(150).repeat(2) < 0.4
    rows = Predictions(recordings=indices // 23, steps=indices, values=labels[:, None])
    rows = replace(rows, flagged=unknown)
    batches = [rows.select_rows(indices[start:][:batch_size]) for start in indices[::batch_size]]
    held = Predictions.join_rows(list(apply_hold(load_network("classify-disjoint"), batches, hold)))
    expected = [hold_labels(labels[i:][:23], hold, unknown[i:][:23]) for i in indices[::23]]
    assert_array_equal(held.values[:, 0], np.concatenate(expected))
