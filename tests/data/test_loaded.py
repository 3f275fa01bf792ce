"""The results of ``load_dataset`` act as arrays, and keep their metadata only where it holds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from intesn import load_dataset
from intesn.data.loaded import get_metadata

VALUES = np.random.default_rng(0).normal(size=(60, 2))
WINDOWS = np.array([VALUES[start : start + 20] for start in range(0, 41, 5)])
KEYS = [
    *(3, -1, np.s_[2:6], np.s_[::-2], [4, 0, 4], np.s_[[1, 2], ...], np.s_[..., 0], None),
    *(np.s_[:, 1], np.s_[2, 1], np.s_[1:3, :1], np.s_[:], np.s_[[0, 1], [1, 0]]),
]


@pytest.fixture(scope="module")
def frame():
    return pd.DataFrame({"time": np.arange(60) / 50, "ax": VALUES[:, 0], "ay": VALUES[:, 1]})


@pytest.mark.parametrize(
    ("options", "expected"), [({}, VALUES), ({"window": 20, "hop": 5}, WINDOWS)]
)
def test_indexing_and_numpy_functions_give_the_results_of_a_plain_array(frame, options, expected):
    X, _ = load_dataset(frame, **options)
    assert (X.shape, X.ndim, X.dtype, len(X)) == (
        expected.shape,
        expected.ndim,
        float,
        len(expected),
    )
    for key in [*KEYS, expected > 0]:
        assert_array_equal(np.asarray(X[key]), expected[key], strict=True)
    for compute in (
        lambda X: (X - X.mean(axis=tuple(range(X.ndim - 1)), keepdims=True)) / [1, 2],
        lambda X: X - X.mean(axis=1, keepdims=True) + X[::-1],
        lambda X: np.concatenate([*X[1:3], X[0]]),
        lambda X: np.where(X > 0, np.abs(X).clip(0, 1), X.reshape(-1).max()),
        lambda X: X @ np.ones(2),
    ):
        assert_allclose(compute(X), compute(expected))


def test_metadata_is_dropped_when_channels_or_the_time_step_change(frame):
    X, _ = load_dataset(frame)
    for values in X[10:], X[3], X.copy(), 2 * X, np.tanh(X):
        metadata = get_metadata(values)
        assert (metadata.channel_names, metadata.time_step) == (("ax", "ay"), pytest.approx(0.02))
    for values in X[::2], X[:, ::-1], X[:, 0], X.T, X > 0, np.asarray(X):
        assert type(values) is np.ndarray


def test_scaling_some_windows_in_place_leaves_the_overlapping_windows_unchanged(frame):
    X, _ = load_dataset(frame, window=20, hop=5)
    subset = X[[0, 1]]
    subset *= 2
    assert_array_equal(subset, 2 * WINDOWS[:2])
    assert_array_equal(X, WINDOWS)
