"""Kernel ridge regression with closed-form cross-validation, and feature standardisation."""

import numpy as np
from scipy import linalg

from intesn.numeric import Floats, Integers


class Standardiser:
    """Centres each feature and divides it by its standard deviation plus a floor.

    The floor is ``floor_fraction`` of the mean standard deviation, and at least ``min_floor``.
    """

    def __init__(self, features: Floats, floor_fraction: float = 0, min_floor: float = 0) -> None:
        std = features.std(axis=0)
        scale = std + max(floor_fraction * float(std.mean()), min_floor)
        self.mean: Floats = features.mean(axis=0)
        self.scale: Floats = np.where(scale, scale, 1)

    def __call__(self, features: Floats) -> Floats:
        return (features - self.mean) / self.scale


def standardise_features(features: Floats, floor_fraction: float = 0) -> Floats:
    return Standardiser(features, floor_fraction)(features)


def compute_linear_kernel(rows: Floats) -> Floats:
    return np.asarray(rows @ rows.T, np.float64)


class KernelRidge:
    """``alpha`` is a penalty, or one per row. A large ``bias_variance`` frees the bias."""

    def __init__(self, kernel: Floats, alpha: Floats | float, bias_variance: float) -> None:
        penalties = np.diag(np.broadcast_to(alpha, len(kernel)))
        self.precision: Floats = linalg.inv(kernel + (bias_variance + penalties))

    def predict_held_out(self, targets: Floats, folds: Integers | None = None) -> Floats:
        """Return each row's prediction by a fit without its fold, or else without that row."""
        dual, predictions = self.precision @ targets, targets.copy()
        if folds is None:
            return np.asarray(targets - dual / self.precision.diagonal()[:, None])
        for rows in group_indices(folds):
            predictions[rows] -= np.linalg.solve(self.precision[np.ix_(rows, rows)], dual[rows])
        return predictions


def group_indices(values: Integers) -> list[Integers]:
    """Return the indices at which each distinct value occurs."""
    return [np.flatnonzero(values == value) for value in np.unique(values)]


def assign_folds(class_indices: Integers, fold_count: int) -> Integers:
    """Split each class into contiguous folds, since adjacent rows may share a source."""
    folds = np.zeros(len(class_indices), int)
    for rows in group_indices(class_indices):
        folds[rows] = np.arange(len(rows)) * fold_count // len(rows)
    return folds
