"""Checking an estimator's ``y`` and ``sample_weight``, and attaching them to the series."""

from collections.abc import Sized
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from intesn.data.conversion import as_numbers
from intesn.data.dataset import Dataset
from intesn.errors import require
from intesn.estimators.validation import SeriesBatch
from intesn.numeric import Floats


def has_step_targets(y: Any, batch: SeriesBatch) -> bool:
    """Return whether ``y`` has an entry for each step of each series, with or without padding."""
    cases = _list_cases(y, batch)
    if getattr(cases, "ndim", 1) == 0 or len(cases) != len(batch.padded_lengths):
        return False
    return all(
        isinstance(case, Sized) and not isinstance(case, str) and len(case) in (len(series), length)
        for case, series, length in zip(
            cases, batch.dataset.series, batch.padded_lengths, strict=True
        )
    )


def attach_labels(batch: SeriesBatch, y: Any, per_step: bool) -> Dataset:
    """Return the series with a label for each series, or for each step."""
    require(y is not None, "the classifier requires y to be passed, but the target y is None")
    if not per_step:
        y = np.atleast_1d(y) if batch.is_single else y
        return replace(batch.dataset, targets=_as_labels(y, len(batch.dataset.series)))
    require(has_step_targets(y, batch), "y must have a label for each step of each series")
    cases = [np.asarray(case) for case in _list_cases(y, batch)]
    ends = np.cumsum(list(map(len, cases)))
    return batch.with_step_targets(np.split(_as_labels(np.concatenate(cases), ends[-1]), ends[:-1]))


def attach_values(batch: SeriesBatch, y: Any, per_step: bool) -> Dataset:
    """Return the series with a row of target values for each series, or for each step."""
    require(y is not None, "the regressor requires y to be passed, but the target y is None")
    if not per_step:
        table, count = as_numbers(y, "y"), len(batch.dataset.series)
        table = np.atleast_1d(table) if batch.is_single else table
        require(
            table.ndim in (1, 2) and len(table) == count and table.size,
            f"X has {count:,} series, so y cannot have shape {table.shape}",
        )
        return replace(batch.dataset, targets=table)
    require(has_step_targets(y, batch), "y must have a target for each step of each series")
    targets = [as_numbers(case, "y").reshape(len(case), -1) for case in _list_cases(y, batch)]
    require(len({table.shape[1] for table in targets}) == 1, "the targets in y differ in width")
    return batch.with_step_targets(targets)


def as_weights(sample_weight: Any, series_count: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = as_numbers(sample_weight, "sample_weight")
    template = "sample_weight must have one value for each of {:,} series, not shape {}"
    require(weights.shape == (series_count,), template, series_count, weights.shape)
    require((weights >= 0).all(), f"sample_weight must be 0 or more, not {weights.min()}")
    require(weights.any(), "sample_weight is all zero; some weight must be above zero")
    return weights


def _list_cases(y: Any, batch: SeriesBatch) -> Any:
    """Return the part of ``y`` that belongs to each series."""
    return [y] if batch.is_single else y if isinstance(y, list | tuple) else np.asarray(y)


def _as_labels(y: Any, count: int) -> Any:
    labels = column_or_1d(y, warn=True)
    require(
        len(labels) == count,
        f"X has {count:,} series and y has {len(labels):,} labels; "
        "cases come first in X, so its axes may be swapped",
    )
    if labels.dtype.kind == "O":
        require(
            len({isinstance(label, str) for label in labels}) == 1
            and all(label is not None for label in labels),
            "y mixes text with numbers or missing labels",
        )
        labels = np.array(labels.tolist())
    require(labels.dtype.kind != "f" or np.isfinite(labels).all(), "y holds NaN or infinity")
    require(
        labels.dtype.kind in "biuU" or type_of_target(labels) in ("binary", "multiclass"),
        "Unknown label type: y is continuous. Use IntESNRegressor, or pass the labels as text",
    )
    return labels
