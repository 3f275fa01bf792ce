"""A table is read as the caller meant it, or rejected, and long input takes bounded memory."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from intesn import IntESNClassifier, IntESNDetector, IntESNRegressor, load_dataset
from intesn.errors import InputError
from intesn.estimators import validation
from intesn.training import DataWarning
from intesn.training_files import Training

LABELS = np.arange(1200) // 100 % 2
LOG = np.sin(np.cumsum(0.2 + 0.2 * LABELS)[:, None] + np.arange(3))
NOISE = np.random.default_rng(0).normal(size=(1200, 24))


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame(NOISE[:, :3], columns=["ax", "ay", "az"]),
        pd.DataFrame(NOISE).add_prefix("ch"),
        pd.DataFrame(
            np.tile(LOG, 8), columns=[f"{name}_raw" for name in "abcdefghijklmnopqrstuvwx"]
        ),
        LOG,
        LOG.tolist(),
        pd.DataFrame(NOISE[:, :3]).add_prefix("x"),
    ],
    ids=["named axes", "numbered channels", "wide and smooth", "smooth array", "rows", "x0 to x2"],
)
def test_a_log_with_a_label_per_row_is_not_taken_for_short_series(X):
    for estimator in IntESNClassifier, IntESNDetector:
        with pytest.raises(InputError, match="one recording with a row per step"):
            estimator().fit(X, LABELS)
    assert len(IntESNClassifier(neurons=8, window=50).fit(X, LABELS).predict(X)) == 24


def test_a_regressor_takes_a_frame_of_named_channels_as_one_series():
    frame = pd.DataFrame(NOISE[:, :2], columns=["flow", "pressure"])
    model = IntESNRegressor(neurons=32).fit(frame, frame["flow"])
    assert (model.network_.every_step, model.network_.channel_names) == (True, ("flow", "pressure"))


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame(NOISE[:, :8]).add_prefix("t"),
        NOISE[:, :8] + 10 * LABELS[:, None],
        np.lib.stride_tricks.sliding_window_view(np.sin(np.arange(1207) / 5), 8),
    ],
    ids=["numbered steps", "sorted by class", "shifted windows"],
)
def test_a_tall_table_of_short_series_is_accepted(X):
    assert IntESNClassifier(neurons=8).fit(X, LABELS).network_.trained_length == 8


@pytest.mark.parametrize("shape", [(90, 1, 12), (90, 3, 12), (90, 2, 8)])
def test_channels_first_arrays_are_rejected_unless_the_channels_are_named(shape):
    X, y = NOISE.ravel()[: np.prod(shape)].reshape(shape), np.arange(90) % 2
    with pytest.raises(InputError, match="swap the last two axes"):
        IntESNClassifier().fit(X, y)
    names = [f"sensor {index}" for index in range(shape[2])]
    assert IntESNClassifier(neurons=8).fit(X, y, channel_names=names).network_.channels == shape[2]


@pytest.mark.parametrize("prefix", ["t", None])
def test_reordered_step_columns_are_matched_by_name_after_loading(tones, prefix, tmp_path):
    X, y = tones(channels=1)
    frame = pd.DataFrame(X[..., 0]).add_prefix(prefix) if prefix else pd.DataFrame(X[..., 0])
    model = IntESNClassifier(neurons=32).fit(frame, y)
    model.save(tmp_path / "model.npz")
    reloaded = IntESNClassifier.from_network(tmp_path / "model.npz")
    shuffled = frame.sample(frac=1, axis=1, random_state=0)
    assert_array_equal(reloaded.decision_function(shuffled), model.decision_function(frame))


def test_a_model_of_a_wide_file_orders_a_frames_step_columns_by_number(tones, tmp_path):
    X, y = tones(cases=30, channels=1)
    frame = pd.DataFrame(X[..., 0]).add_prefix("t")
    frame.assign(label=y).to_csv(tmp_path / "wide.csv", index=False)
    model = IntESNClassifier.from_network(
        Training.from_file(tmp_path / "wide.csv", neurons=32).fit()
    )
    alphabetical = frame[sorted(frame.columns)]
    assert_array_equal(model.decision_function(alphabetical), model.decision_function(X))


@pytest.fixture(scope="module")
def windowed_model():
    return IntESNClassifier(neurons=8, window=50, hop=20).fit(LOG, LABELS)


def test_a_log_that_is_converted_in_chunks_gets_the_same_results(windowed_model, monkeypatch):
    frame = pd.DataFrame({"time": np.arange(1200) / 50, **dict(zip("uvw", LOG.T, strict=True))})
    with_gaps = np.where(np.arange(1200)[:, None] % 128 == 0, np.nan, LOG)
    inputs = LOG, with_gaps, [LOG[:70], LOG], np.stack([LOG, -LOG]), load_dataset(frame)[0]
    with pytest.warns(DataWarning, match="30 missing values"):
        expected = list(map(windowed_model.decision_function, inputs))
    monkeypatch.setattr(validation, "CHUNK_STEPS", 128)
    with pytest.warns(DataWarning, match="30 missing values"):
        for X, scores in zip(inputs, expected, strict=True):
            assert_array_equal(windowed_model.decision_function(X), scores)


def test_predict_does_not_copy_a_long_recording():
    hum = np.rint(1000 * np.sin(np.arange(4096) / 3) + 50 * NOISE.ravel()[:4096]).astype(np.int16)
    model = IntESNDetector(neurons=8, window=512).fit(hum)
    peaks = []
    for recording in np.tile(hum, 520), np.tile(hum, 1040):
        tracemalloc.start()
        assert len(model.predict(recording)) == len(recording) // 512
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + recording.nbytes / 8


@pytest.mark.parametrize("has_times", [False, True])
@pytest.mark.parametrize("options", [{}, {"target": "step"}, {"window": 30, "hop": 20}])
def test_an_empty_piece_ends_a_streamed_series(options, has_times):
    frame = pd.DataFrame({"time": np.arange(1200) / 50, "u": LOG[:, 0]})[
        ["time", "u"][not has_times :]
    ]
    cases = [frame[start : start + 100] for start in range(0, 1200, 100)]
    y = LOG[:, 1].reshape(12, 100) if options else LOG[::100, 1]
    model = IntESNRegressor(neurons=8, **options).fit(cases, y, channel_names=["u"])
    stream = model.stream()
    stream.feed([], last=True)
    for case in cases[:2]:
        results = [stream.feed(piece) for piece in (case[:1], [], case[1:60], case[60:])]
        results.append(stream.feed([], last=True))
        streamed = np.hstack([result for result in results if result is not None])
        assert_array_equal(streamed, np.ravel(model.predict([case])))
