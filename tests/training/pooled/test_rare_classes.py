"""Rare classes, sample weights and calibrated probabilities."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bench.class_weights import generate_faults
from intesn import IntESNClassifier
from intesn.errors import InputError
from intesn.training.solvers.ridge import RidgeAccumulator
from intesn.training.solvers.weighting import SampleWeightTransform


def test_rare_class_is_detected_by_default_and_class_weight_raises_recall():
    train, (X, y) = generate_faults(800, 0.03, 0, 1), generate_faults(4000, 0.03, 1, 1)
    weights = None, {True: 3}, "auto", "balanced"
    predictions = [
        IntESNClassifier(neurons=256, class_weight=weight).fit(*train).predict(X)
        for weight in weights
    ]
    recalls = [y_pred[y].mean() for y_pred in predictions]
    assert recalls == sorted(recalls)
    assert recalls[0] < 0.4 < 0.7 < recalls[2]
    assert predictions[2][~y].mean() < 0.12


@pytest.mark.parametrize(("fraction", "amplitude"), [(0.5, 0.7), (0.05, 0.9), (0.5, 0), (0.1, 0)])
def test_probabilities_are_calibrated(fraction, amplitude, tmp_path):
    IntESNClassifier(neurons=256).fit(*generate_faults(600, fraction, 0, amplitude)).save(
        tmp_path / "m.npz"
    )
    X, y = generate_faults(6000, fraction, 1, amplitude)
    probabilities = IntESNClassifier.from_network(tmp_path / "m.npz").predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    for part in np.split(probabilities[:, 1].argsort(), 4):
        assert probabilities[part, 1].mean() == pytest.approx(y[part].mean(), abs=0.08)


def test_low_sample_weights_suppress_mislabelled_series():
    (X, y), test = generate_faults(400, 0.5, 0, 2), generate_faults(400, 0.5, 1, 2)
    mislabelled = np.arange(400) >= 150
    model = IntESNClassifier(neurons=128)
    assert model.fit(X, y ^ mislabelled).score(*test) < 0.5
    assert model.fit(X, y ^ mislabelled, np.where(mislabelled, 0.01, 1)).score(*test) > 0.95
    expected = model.fit(X[:150], y[:150], np.ones(150)).decision_function(X)
    assert_array_equal(model.fit(X, y ^ mislabelled, ~mislabelled).decision_function(X), expected)


def test_weight_transform_gives_weighted_mean_and_covariance():
    rng = np.random.default_rng(0)
    rows, weights, indices = (
        rng.normal(3, size=(50, 4)),
        rng.dirichlet(np.ones(50)) * 50,
        np.arange(50),
    )
    transformed = SampleWeightTransform(7 * weights, [(indices, rows)])(indices, rows)
    assert_allclose(transformed.mean(axis=0), np.average(rows, 0, weights))
    assert_allclose(np.cov(transformed.T, bias=True), np.cov(rows.T, aweights=weights, bias=True))


@pytest.mark.parametrize("weight", ["even", {"other": 2}, {True: -1}])
def test_invalid_class_weight_raises(weight):
    with pytest.raises(InputError, match=r"class.weight"):
        IntESNClassifier(neurons=8, class_weight=weight).fit(*generate_faults(20, 0.5, 0))


@pytest.mark.parametrize("neurons", [4, 8, 16])
def test_small_reservoir_separates_classes_by_channel_mean(neurons):
    noise = np.random.default_rng(3).normal(size=(120, 2)).round(3)
    X, y = [noise, noise + np.array([4, 0])] * 3, ["low", "high"] * 3
    for seed in range(10):
        assert IntESNClassifier(neurons=neurons, random_state=seed).fit(X, y).score(X, y) == 1


def test_data_frame_columns_are_reordered_to_training_order():
    X, y = generate_faults(60, 0.5, 0, 2)
    table = pd.DataFrame(X).add_prefix("t")
    model = IntESNClassifier(neurons=32).fit(table, y)
    assert_array_equal(
        model.decision_function(table.sort_index(axis=1)), model.decision_function(X)
    )


def test_problem_larger_than_memory_raises_at_first_row():
    accumulator = RidgeAccumulator()
    accumulator.allocate_rows(1 << 22)
    with pytest.raises(InputError, match="use fewer neurons"):
        accumulator.add_rows(np.zeros((1, 1 << 22)), np.zeros((1, 1)))
