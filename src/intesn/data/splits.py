"""Hold-out folds in which no step, duplicate or subject is on both sides."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from intesn.data.dataset import Dataset, is_subject_column
from intesn.data.duplicates import group_near_duplicates
from intesn.data.overlap import infer_window_index
from intesn.data.windows import WindowIndex
from intesn.errors import quote_value
from intesn.numeric import Integers, Mask

FOLD_COUNT = 5
# Folds are added until this many cases, cases per class and groups have been held out.
MIN_TEST_CASES, MIN_TEST_CASES_PER_CLASS, MIN_TEST_GROUPS = 100, 5, 5
MAX_TEST_FRACTION = 0.7
# With fewer recordings, a model with a result per step is scored on the end of each recording.
MIN_RECORDINGS = 5
MIN_GAP_STEPS = 32
AT_RANDOM, BY_TIME = "at random", "by time"


@dataclass(frozen=True, eq=False)
class Fold:
    """If ``test`` includes training steps as history, ``scored_steps`` masks its other steps."""

    train: Dataset
    test: Dataset
    scored_steps: Sequence[Mask] | None = None


def split_hold_out(
    dataset: Dataset, examples: Dataset, has_classes: bool, windows: WindowIndex | None, seed: int
) -> tuple[str, list[Fold]]:
    """Return a description of how ``examples`` were split, and the folds, which may be none."""
    series, per_step = examples.series, examples.targets is None
    labels = (
        _factorise_values(examples.targets)
        if has_classes and not per_step
        else np.zeros(len(series), int)
    )
    series_indices = windows.recording_indices if windows else np.arange(len(series))
    duplicates = group_near_duplicates(series, labels)
    inferred_windows = None if windows or per_step else infer_window_index(series)
    windows = windows or inferred_windows
    # A size counts independent cases: overlapping windows and duplicates count as fractions.
    window_size = min(windows.hop / windows.length, 1) if windows else 1
    sizes = np.array([len(values) if per_step else window_size for values in series])
    sizes = sizes / np.bincount(duplicates)[duplicates]

    class_mask = _find_classes(examples) if has_classes else np.ones((len(series), 1), bool)

    def make_folds(
        fold_indices: Integers,
        groups: Integers,
        gap_windows: WindowIndex | None = None,
        *,
        scores_every_group: bool = False,
    ) -> tuple[list[Fold], int]:
        """Return the folds, and the number of classes that they score."""
        folds, held_out = [], np.zeros(len(labels), bool)
        for index in range(FOLD_COUNT):
            train, test = _split_fold(
                fold_indices == index, groups, class_mask, duplicates, gap_windows
            )
            if 0 < test.mean() <= MAX_TEST_FRACTION:
                train_part, test_part = map(examples.take, map(np.flatnonzero, (train, test)))
                folds.append(Fold(train_part, test_part))
                held_out |= test
            class_sizes = np.bincount(labels, sizes * held_out)
            if (
                not scores_every_group
                and class_sizes.sum() >= MIN_TEST_CASES
                and class_sizes.min() >= MIN_TEST_CASES_PER_CLASS
                and class_mask[held_out].any(axis=0).all()
                and len(np.unique(groups[held_out])) >= MIN_TEST_GROUPS
            ):
                break
        return folds, int(class_mask[held_out].any(axis=0).sum())

    class_count = class_mask.shape[1]
    for method, group_names, are_subjects in _iter_groupings(dataset, inferred_windows):
        groups = _factorise_values(group_names)[series_indices]
        if not are_subjects and not windows and groups.max() + 1 == len(series):
            groups, method = duplicates, method if per_step else AT_RANDOM
        if are_subjects or not per_step or groups.max() + 1 >= MIN_RECORDINGS:
            fold_indices = _assign_folds(groups, labels, seed)
            folds, scored_count = make_folds(fold_indices, groups, scores_every_group=are_subjects)
            # Subjects stay apart even if that leaves a class unscored.
            if scored_count >= (min(class_count, 2) if are_subjects else class_count):
                return method, folds
        if dataset.report.layout.group:
            return method, []
    if per_step:
        return BY_TIME, [_split_steps(examples, has_classes)]
    if windows is None:
        return AT_RANDOM, make_folds(_assign_folds(duplicates, labels, seed), duplicates)[0]
    fold_indices, latest_first = np.zeros(len(labels), int), windows.get_time_order()[::-1]
    for members in (latest_first[labels[latest_first] == code] for code in range(class_count)):
        fold_indices[members] = np.arange(len(members)) * FOLD_COUNT // len(members)
    return BY_TIME, make_folds(fold_indices, np.arange(len(labels)), windows)[0]


def _factorise_values(values: Any) -> Integers:
    return np.unique(values, return_inverse=True)[1]


def _find_classes(examples: Dataset) -> Mask:
    """Return a ``(series, classes)`` mask of the classes that each series holds."""
    labels = _factorise_values(examples.concatenate_targets())
    counts = list(map(len, examples.step_targets)) if examples.step_targets else 1
    class_mask = np.zeros((len(examples.series), labels.max() + 1), bool)
    class_mask[np.repeat(np.arange(len(class_mask)), counts), labels] = True
    return class_mask


def _iter_groupings(
    dataset: Dataset, inferred_windows: WindowIndex | None
) -> Iterator[tuple[str, Any, bool]]:
    """Yield ``(description, group of each series, whether groups are subjects)``, best first."""
    columns, requested = dataset.provenance.groups, dataset.report.layout.group
    for name in [requested] if requested else dataset.list_group_columns():
        are_subjects = bool(requested) or is_subject_column(name)
        yield f"by {quote_value(name)}", columns[name], are_subjects
        if not are_subjects:
            break
    recordings = (inferred_windows or dataset.provenance).recording_indices
    yield "by recording", range(len(dataset.series)) if recordings is None else recordings, False


def _assign_folds(groups: Integers, labels: Integers, seed: int) -> Integers:
    """Return each case's fold. Groups are assigned round-robin, ordered by their rarest class."""
    class_ranks = np.bincount(labels).argsort(kind="stable").argsort()
    rarest_ranks = np.full(groups.max() + 1, len(class_ranks))
    np.minimum.at(rarest_ranks, groups, class_ranks[labels])
    order = np.lexsort([np.random.default_rng(seed).random(len(rarest_ranks)), rarest_ranks])
    return np.asarray(order.argsort()[groups] % FOLD_COUNT)


def _split_fold(
    test: Mask,
    groups: Integers,
    class_mask: Mask,
    duplicates: Integers,
    gap_windows: WindowIndex | None,
) -> tuple[Mask, Mask]:
    """Return the training and test masks. A group leaves ``test`` if training needs its class."""
    while True:
        train = ~np.isin(duplicates, duplicates[test])
        if gap_windows and test.any():
            train &= _find_distant_windows(test, gap_windows)
        has_untrained_class = class_mask[:, ~class_mask[train].any(axis=0)].any(axis=1)
        if not has_untrained_class.any():
            return train, test
        if not (test & has_untrained_class).any():
            return train, np.zeros_like(test)
        test = test & ~np.isin(groups, groups[test & has_untrained_class])


def _find_distant_windows(test: Mask, windows: WindowIndex) -> Mask:
    """Return a mask of the windows that start at least two window lengths from every test window.

    One length prevents overlap. The other is a gap, which also holds a sliding window's context.
    """
    radius = windows.length + max(windows.length, MIN_GAP_STEPS * (windows.hop < windows.length))
    positions = windows.recording_indices * (int(windows.starts.max()) + radius) + windows.starts
    test_positions = np.sort(positions[test])
    first_nearby = test_positions.searchsorted(positions - radius, "right")
    return np.asarray(first_nearby == test_positions.searchsorted(positions + radius))


def _split_steps(examples: Dataset, has_classes: bool) -> Fold:
    """Hold out the last fifth of each series, or of its every class if a side lacks a class."""

    def mask_last_fifth(labels: Integers) -> Mask:
        mask = np.zeros(len(labels), bool)
        for steps in (np.flatnonzero(labels == label) for label in np.unique(labels)):
            mask[steps[len(steps) - len(steps) // FOLD_COUNT :]] = True
        return mask

    masks = [mask_last_fifth(np.zeros(len(values), int)) for values in examples.series]
    if has_classes:
        labels, held_out = _factorise_values(examples.concatenate_targets()), np.concatenate(masks)
        if not np.array_equal(np.unique(labels[held_out]), np.unique(labels[~held_out])):
            masks = list(map(mask_last_fifth, examples.split_by_series(labels)))
    return Fold(examples.select_steps([~mask for mask in masks]), examples, masks)
