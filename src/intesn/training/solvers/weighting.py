"""Weighted least squares for a ridge regression that accepts only unweighted rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from intesn.numeric import Floats, Integers


class SampleWeightTransform:
    """Transforms rows so that their unweighted mean and covariance equal the weighted ones.

    Centred rows times the square roots of their weights have that covariance. A Householder
    reflection preserves it, and makes the rows sum to zero.

    Args:
        weights: One weight for each series. Only the ratios matter.
        blocks: All rows, as pairs of series indices and rows.
    """

    def __init__(self, weights: Floats, blocks: Iterable[tuple[Integers, Floats]]) -> None:
        powers = (weights / weights.max()) ** np.array([[0], [0.5], [1], [2]])
        augmented = ((indices, np.c_[rows, np.ones(len(rows))]) for indices, rows in blocks)
        sums: Any = sum(powers[:, indices] @ rows for indices, rows in augmented)
        row_count, root_sum, weight_sum, square_sum = sums[:, -1]
        scale = np.sqrt(row_count / weight_sum)
        self._roots, self._mean = scale * powers[1], sums[2, :-1] / weight_sum
        residual = scale * sums[1, :-1] - scale * root_sum * self._mean
        self._reflection = residual / (row_count + scale * root_sum)
        self.effective_size_deficit = int(row_count - weight_sum**2 / square_sum)

    def __call__(self, series_indices: Integers, rows: Floats) -> Floats:
        roots = self._roots[series_indices, None]
        return np.asarray(roots * (rows - self._mean) - (roots + 1) * self._reflection + self._mean)
