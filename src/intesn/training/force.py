"""FORCE learning: a generator's readout is corrected at each step while it runs in closed loop.

Teacher forcing never exposes the readout to its own errors. FORCE does, so the trained loop returns
to the target pattern after a deviation.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import blas

from intesn import limits
from intesn.errors import require, validate_int
from intesn.network import Encoder, Network, Piece
from intesn.network.readout import create_zero_readout
from intesn.network.reservoir import Reservoir
from intesn.numeric import Floats, Integers, get_signed_range
from intesn.training.fit import apply_solution
from intesn.training.solvers.ridge import RidgeAccumulator


class RecursiveLeastSquares:
    """Online ridge regression with an unpenalised bias, which is exact after each row."""

    def __init__(self, feature_count: int, output_count: int, ridge: float) -> None:
        require(ridge > 0, f"ridge must be above 0, not {ridge}")
        self.weights = np.zeros((output_count, feature_count))
        self._row_count = 0
        self._feature_mean, self._target_mean = np.zeros(feature_count), np.zeros(output_count)
        # The inverse of the regularised, centred Gram matrix. Only one triangle is updated.
        self._inverse = np.eye(feature_count, order="F") / ridge

    def predict(self, features: Integers) -> Floats:
        return self._target_mean + self.weights @ (features - self._feature_mean)

    def add_row(self, features: Integers, targets: Integers) -> None:
        self._row_count += 1
        x, y = features - self._feature_mean, targets - self._target_mean
        self._feature_mean += x / self._row_count
        self._target_mean += y / self._row_count
        # The means move too, so a row has this weight in the centred sums (Welford's update).
        row_weight = 1 - 1 / self._row_count
        direction = blas.dsymv(1.0, self._inverse, x)
        gain = row_weight / (1 + row_weight * x @ direction)
        self.weights += gain * np.outer(y - self.weights @ x, direction)
        blas.dsyr(-gain, direction, a=self._inverse, overwrite_a=True)


def train_force(
    encoder: Encoder,
    kappa: int,
    samples: Integers,
    *,
    warmup: int = 100,
    ridge: float = 1.0,
    weight_bits: int = 16,
    **fields: Any,
) -> Network:
    """Train a generator of one series, in time proportional to ``len(samples) * neurons**2``.

    ``notes["tracking_nrmse"]`` is the error before each correction, over the last quarter of the
    training. A value near or above 1 means that the loop did not learn the series.

    Args:
        samples: ``(time, channels)`` integers. Every channel is fed back.
        warmup: The steps of teacher forcing before the loop closes.
        fields: Further fields of ``Network``.
    """
    readout = create_zero_readout(encoder.channels, 0, encoder.code.neurons, weight_bits, 1)
    network = Network(
        task="forecast", encoder=encoder, kappa=kappa, features="state", readout=readout, **fields
    )
    Piece(samples).validate(network)
    validate_int("warmup", warmup, 0, limits.SERIES_LENGTH)
    targets = samples[warmup + 1 :]
    require(len(targets), f"warmup={warmup} leaves none of the {len(samples):,} samples to learn")

    reservoir, accumulator = Reservoir(encoder, kappa), RidgeAccumulator()
    learner = RecursiveLeastSquares(network.neurons, network.channels, ridge)
    state = reservoir.compute_last_state(samples[: warmup + 1])
    errors, sample_range = np.empty(targets.shape), get_signed_range(encoder.input_bits)
    for step, target in enumerate(targets):
        errors[step] = learner.predict(state) - target
        learner.add_row(state, target)
        accumulator.add_rows(state[None], target[None])
        feedback = np.floor(learner.predict(state) + 0.5).clip(*sample_range)
        state = reservoir.compute_last_state(feedback[None].astype(np.int32))

    # The batch solution has the learner's weights, and also the moments that quantisation needs.
    network = apply_solution(network, accumulator.solve_ridge(ridge), None)
    nmse = np.mean(errors[len(errors) * 3 // 4 :] ** 2) / (samples.var(axis=0).mean() or 1.0)
    return replace(network, notes={**network.notes, "tracking_nrmse": float(np.sqrt(nmse))})
