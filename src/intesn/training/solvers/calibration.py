"""Class weights, and temperature scaling of a classifier's cross-validated scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special

from intesn.errors import InputError, format_list, require
from intesn.numeric import Floats, Integers
from intesn.training.solvers.kernel import KernelRidge, assign_folds, compute_linear_kernel
from intesn.training.solvers.ridge import RidgeSolution

# Class frequency as a fraction of 1 / class_count. "auto" starts to upweight a class below
# RARE_RATIO, and is at full strength below VERY_RARE_RATIO.
RARE_RATIO, VERY_RARE_RATIO = 0.3, 0.15
RARITY_EXPONENT = 0.8  # At 1, false positives double for few more true positives.
FOLD_COUNT = 10


@dataclass(frozen=True)
class CalibrationRow:
    """A training row that was retained to represent ``multiplicity`` rows of its class."""

    features: Floats
    class_index: int
    weight: float
    multiplicity: float


def compute_class_weights(class_weight: Any, labels: Sequence[Any], frequencies: Floats) -> Floats:
    """Resolve the ``class_weight`` parameter to one weight for each class."""
    if isinstance(class_weight, Mapping):
        unknown = [label for label in class_weight if label not in labels]
        require(not unknown, f"class_weight has {format_list(unknown)}, which are not classes")
        weights = np.array([class_weight.get(label, 1) for label in labels], np.float64)
        is_valid = (np.isfinite(weights) & (weights > 0)).all()
        require(is_valid, f"class_weight must hold weights above 0, not {class_weight!r}")
        return weights
    if class_weight not in (None, "none", "auto", "balanced"):
        raise InputError(
            f"class_weight must be 'auto', 'balanced', a dict or None, not {class_weight!r}"
        )
    present = frequencies > 1e-9
    relative = np.where(present, frequencies * present.sum(), 1)
    if class_weight == "auto":
        rarity = np.clip((RARE_RATIO - relative) / (RARE_RATIO - VERY_RARE_RATIO), 0, 1)
        return np.asarray((2 / relative) ** (RARITY_EXPONENT * rarity))
    return 1 / relative if class_weight == "balanced" else np.ones_like(relative)


def calibrate_scores(
    solution: RidgeSolution, rows: Sequence[CalibrationRow], fit_log_odds: bool
) -> tuple[float, Floats]:
    """Fit ``softmax(inverse_temperature * scores + log_odds)`` and return those two parameters.

    ``log_odds`` is 0 unless ``fit_log_odds`` is set or the rows have unequal weights.
    """
    class_indices = np.array([row.class_index for row in rows])
    scores = _compute_held_out_scores(solution, rows, class_indices)
    row_count, class_count = scores.shape
    # As in Platt scaling, the targets are smoothed to allow for errors that few rows do not show.
    targets = (np.eye(class_count)[class_indices] * row_count + 1 / class_count) / (row_count + 1)
    weights = np.array([[row.weight * row.multiplicity] for row in rows])
    weights = weights * row_count / weights.sum()

    def compute_loss(values: Floats) -> tuple[float, Floats]:
        logs = special.log_softmax(values[0] * scores + values[1:], axis=1)
        gradient, penalty = weights * (np.exp(logs) - targets), 0.01 * values[1:]
        loss = penalty @ values[1:] / 2 - np.sum(weights * targets * logs)
        return loss, np.r_[np.sum(gradient * scores), gradient.sum(axis=0) + penalty]

    fit_log_odds |= len({row.weight for row in rows}) > 1
    bounds = [(0.01, 100.0), *[(None, None) if fit_log_odds else (0, 0)] * class_count]
    start = np.r_[4.0, np.zeros(class_count)]
    best = optimize.minimize(compute_loss, start, jac=True, bounds=bounds).x
    return float(best[0]), best[1:]


def _compute_held_out_scores(
    solution: RidgeSolution, rows: Sequence[CalibrationRow], class_indices: Integers
) -> Floats:
    features = np.array([row.features for row in rows])
    features -= features.mean(axis=0)
    features *= solution.feature_scale.astype(np.float32)
    kernel = compute_linear_kernel(features)
    # Duplicate rows have equal norms, and go in the fold of their first occurrence.
    _, first, duplicates = np.unique(kernel.diagonal(), return_index=True, return_inverse=True)
    folds = assign_folds(class_indices, FOLD_COUNT)[first][duplicates]
    norm = kernel.diagonal().mean() or 1.0
    # The minimum alpha covers the rounding error of single precision.
    alpha = max(solution.alpha, 1e-4 * norm) / np.array([row.weight for row in rows])
    one_hot = np.eye(len(solution.target_mean))[class_indices]
    return KernelRidge(kernel, alpha, 100 * norm).predict_held_out(one_hot, folds)
