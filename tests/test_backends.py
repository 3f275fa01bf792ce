"""The estimators and their streams on each back end."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from intesn import IntESNClassifier, IntESNForecaster, IntESNRegressor, backends
from intesn.errors import DeviceError, InputError, MismatchError
from intesn.network import Reference

pytestmark = pytest.mark.filterwarnings("ignore::intesn.training.DataWarning")
WAVE = np.sin(np.arange(300) / 4)


def set_backend(backend, estimator):
    options = {"engine": "amaranth", "lanes": 4} if backend == "rtl" else None
    return estimator.set_params(backend=backend, backend_options=options)


@pytest.mark.parametrize("backend", ["model", "rtl"])
def test_a_stream_in_pieces_equals_the_whole_series_despite_interleaved_calls(tones, backend):
    X, y = tones(steps=12)
    model = IntESNClassifier(neurons=32).fit(X, y)
    scores, labels = model.decision_function(X[:3]), model.predict(X[:3])
    stream = set_backend(backend, model).stream()
    for series, label in zip(X[:3], labels, strict=True):
        assert stream.feed(series[:5]) is None
        assert (model.decision_function(X[:3]) == scores).all()
        stream.feed(series[5])
        assert stream.feed(series[6:], last=True) == label
    copy = pickle.loads(pickle.dumps(model))
    assert (set_backend("model", copy).predict(X[:3]) == labels).all()


def test_a_stream_of_values_holds_the_last_one_through_a_gap():
    model = IntESNRegressor(neurons=40, target="step").fit(WAVE, WAVE**2)
    filled, with_gap = WAVE[:30].copy(), WAVE[:30].copy()
    filled[9:12], with_gap[9:12] = filled[8], np.nan
    stream = model.stream()
    pieces = [stream.feed(piece) for piece in np.split(with_gap, [10, 11])]
    assert (np.concatenate(pieces) == model.predict(filled)).all()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_stream_clips_an_outlier_as_predict_does():
    model = IntESNRegressor(neurons=40, target="step").fit(WAVE, WAVE**2)
    outlier = np.array([0, -1e308, 0])
    assert (model.stream().feed(outlier) == model.predict(outlier)).all()


def test_the_default_forecaster_equals_its_circuit():
    series = WAVE + np.arange(300) / 50
    model = IntESNForecaster().fit(series)
    expected = model.forecast(series[:100], 100)
    model.set_params(backend="rtl", backend_options={"lanes": 2})
    assert (model.forecast(series[:100], 100) == expected).all()


class FakeBoard(Reference):
    """The model, as a mock of a device that must be closed and that can fail."""

    closed = failing = False
    mismatches = 0

    def run(self, pieces):
        results = super().run(pieces)
        if self.failing:
            raise DeviceError("no answer")
        return results

    def close(self):
        self.closed = True


@pytest.fixture
def boards(monkeypatch):
    opened = []

    def open_backend(name, network):
        opened.append(FakeBoard(network))
        return opened[-1]

    monkeypatch.setattr(backends, "open_backend", open_backend)
    return opened


def test_a_board_is_opened_once_leased_to_one_stream_and_closed_after_a_refit(tones, boards):
    X, y = tones()
    model = IntESNClassifier(neurons=32, backend="board").fit(X, y)
    labels, stream = model.predict(X), model.stream()
    stream.feed(X[0, :9])
    with pytest.raises(InputError, match="a stream is using the board"):
        model.predict(X)
    assert stream.feed(X[0, 9:], last=True) == labels[0]
    del stream
    model.refit(X, y)
    assert [board.closed for board in boards] == [True]


def test_a_failed_back_end_is_closed_and_replaced(tones, boards):
    X, y = tones()
    model = IntESNClassifier(neurons=32, backend="board").fit(X, y)
    scores, stream = model.decision_function(X), model.stream()
    boards[0].failing = True
    with pytest.raises(DeviceError):
        stream.feed(X[0])
    with pytest.raises(InputError, match="start a new stream"):
        stream.feed(X[0])
    assert boards[0].closed
    assert (model.decision_function(X) == scores).all()
    boards[1].mismatches = 2
    with pytest.raises(MismatchError, match="2 values"):
        model.predict(X)


def test_an_unknown_back_end_is_rejected(tones):
    with pytest.raises(InputError, match="model, rtl, board"):
        IntESNClassifier(neurons=8, backend="gpu").fit(*tones()).predict(tones()[0])


def test_training_a_readout_does_not_load_scikit_learn():
    script = (
        "import sys; from intesn.training import fit_network; sys.exit('sklearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
