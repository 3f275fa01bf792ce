"""Debouncing labels: the model of the circuit's hold stage."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from intesn.errors import require
from intesn.hardware.deployment import validate_hold
from intesn.inference.predictions import Predictions
from intesn.network import Network
from intesn.numeric import Integers, Mask


def hold_labels(labels: ArrayLike, hold: int, unknown: ArrayLike | None = None) -> NDArray[Any]:
    """Return the labels that a core with this ``hold`` outputs for the labels of one recording.

    The first label is output at once. Another replaces it after occurring ``hold`` times in a row.
    Rows that are ``unknown`` agree only with each other, whatever their labels.

    Args:
        labels: The label of each result, in order.
        hold: The number of consecutive results that must agree.
        unknown: The ``unknown`` flag of each result, if the model has one.

    >>> import intesn
    >>> intesn.hold_labels(["run", "walk", "run", "walk", "walk", "run"], 2).tolist()
    ['run', 'run', 'run', 'run', 'walk', 'walk']
    """
    rows = np.asarray(labels)
    flagged = None if unknown is None else np.asarray(unknown, bool)
    require(flagged is None or flagged.shape == (len(rows),), "unknown needs one flag per label")
    return rows[find_held_rows(rows, flagged, validate_hold(hold), np.zeros(len(rows), int))]


def find_held_rows(
    labels: NDArray[Any], flagged: Mask | None, hold: int, recordings: Integers
) -> Integers:
    """Return, for each row, the index of the row whose label is output. Recordings are separate."""
    rows = np.arange(len(labels))
    starts_recording = np.diff(recordings, prepend=-1) != 0
    starts_run = starts_recording.copy()
    differs = (labels[1:] != labels[:-1]).any(axis=tuple(range(1, labels.ndim)))
    flagged = np.zeros(len(rows), bool) if flagged is None else flagged
    starts_run[1:] |= (flagged[1:] != flagged[:-1]) | differs & ~flagged[1:]
    run_lengths = rows - np.maximum.accumulate(rows * starts_run) + 1
    return np.asarray(np.maximum.accumulate(rows * (starts_recording | (run_lengths >= hold))))


def apply_hold(
    network: Network, batches: Iterable[Predictions], hold: int
) -> Iterator[Predictions]:
    """Hold the labels and the flags of consecutive ``batches``. Each row keeps its scores."""
    if validate_hold(hold, network) == 1:
        yield from batches
        return
    state: list[Predictions] = []
    for batch in batches:
        rows, has_labels = Predictions.join_rows([*state, batch]), network.readout.head_count
        # Whole series count as one recording, since a core would get them one after another.
        recordings = rows.recordings * (rows.steps is not None)
        labels = rows.values if has_labels else rows.values[:, :0]
        indices = find_held_rows(labels, rows.flagged, hold, recordings)
        # The row that is output now and the latest inputs determine all later outputs.
        latest = np.flatnonzero(recordings == recordings[-1])[1:][1 - hold :]
        state = [rows.select_rows(np.append(indices[-1], latest))]
        held = rows.select_rows(indices[-len(batch.values) :])
        yield replace(batch, values=(held if has_labels else batch).values, flagged=held.flagged)
