import numpy as np
import pytest

from intesn.training.solvers import quantisation
from intesn.training.solvers.quantisation import quantise_readout
from intesn.training.solvers.ridge import RidgeAccumulator

rng = np.random.default_rng(0)
# The features are correlated, as a reservoir's are, so one can cancel another's rounding error.
X = np.rint(rng.normal(size=(2000, 20)) @ rng.normal(size=(20, 60)) + rng.normal(3, 1, (2000, 60)))
VALUES = X @ rng.normal(size=(60, 6)) / 30 + 2


def solve_ridge(targets):
    accumulator = RidgeAccumulator()
    accumulator.add_rows(X, targets)
    return accumulator.solve_ridge(1.0)


def compute_scores(readout):
    return X @ readout.weights.T + readout.bias


def compute_squared_error(rounded):
    return np.mean((compute_scores(rounded.readout) * rounded.scale - VALUES) ** 2, axis=0).sum()


def compute_best_nearest_rounding_error(solution, bits):
    errors = []
    for scale in np.geomspace(1e-4, 1, 60):
        weights = np.clip(
            np.rint(solution.weights / scale), -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
        )
        errors.append(np.var(X @ weights.T * scale - VALUES, axis=0))
    return np.min(errors, axis=0).sum()


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_error_feedback_halves_the_error_of_rounding_to_nearest(bits):
    solution = solve_ridge(VALUES)
    assert (
        compute_squared_error(quantise_readout(solution, bits))
        < compute_best_nearest_rounding_error(solution, bits) / 2
    )


def test_blockwise_error_feedback_beats_rounding_to_nearest(monkeypatch):
    monkeypatch.setattr(quantisation, "MAX_JOINT_FEATURES", 40)
    monkeypatch.setattr(quantisation, "BLOCK_FEATURES", 35)
    solution = solve_ridge(VALUES)
    assert compute_squared_error(
        quantise_readout(solution, 4)
    ) < compute_best_nearest_rounding_error(solution, 4)


@pytest.mark.parametrize(("bits", "agreement"), [(1, 0.7), (2, 0.9), (8, 0.99)])
def test_quantised_heads_agree_with_float_argmax(bits, agreement):
    labels = VALUES.reshape(-1, 2, 3).argmax(axis=2)
    solution = solve_ridge(np.eye(3)[labels].reshape(-1, 6))
    expected = (X @ solution.weights.T + solution.bias).reshape(-1, 2, 3).argmax(axis=2)
    readout = quantise_readout(solution, bits, heads=2).readout
    assert np.mean(readout.select_winners(compute_scores(readout)) == expected) > agreement


def test_narrow_bias_width_forces_coarser_scale():
    rounded = quantise_readout(solve_ridge(VALUES + 50), 12, bias_bits=10)
    assert rounded.readout.bias_bits == 10
    assert (
        np.abs(np.mean(compute_scores(rounded.readout) * rounded.scale - VALUES - 50, axis=0)).max()
        < 0.2
    )


def test_explicit_scale_is_used():
    rounded = quantise_readout(solve_ridge(VALUES), 12, scales=[2.0**-10])
    assert np.abs(compute_scores(rounded.readout) / 1024 - VALUES).max() < 0.05


def test_constant_targets_are_fitted_by_the_bias():
    rounded = quantise_readout(solve_ridge(np.full((2000, 1), 2.5)), 4)
    np.testing.assert_allclose(compute_scores(rounded.readout) * rounded.scale, 2.5)
