"""Finding steps that series share, so that a score is never of steps that were trained on."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from intesn.data.dataset import Dataset
from intesn.data.windows import WindowIndex
from intesn.errors import DataWarning, Option, require
from intesn.numeric import Floats, Mask

MIN_OVERLAP_STEPS = 4
MIN_BLOCK_STEPS, SHORT_BLOCK_STEPS, LONG_BLOCK_STEPS = 8, 32, 128
CHANCE_MARGIN_BITS = 10  # About one data set in 2**10 has a match by chance.
MAX_COPIES = 3
MAX_DECIMALS = 6
# Fractions of a side's steps that removing the overlap may cost.
SMALL_TRAIN_LOSS, MAX_TRAIN_LOSS, MAX_TEST_LOSS = 0.05, 0.5, 0.9
MIN_SHARED_FRACTION = 0.25  # A case with fewer shared steps is a different case.
MAX_ENTROPY_STEPS = 100_000


def infer_window_index(series: Sequence[Floats]) -> WindowIndex | None:
    """Return the positions of cases that were cut as overlapping windows, in any order.

    The result is None unless at least half the cases end with the first steps of another case.
    """
    by_prefix = {values[:MIN_OVERLAP_STEPS].tobytes(): index for index, values in enumerate(series)}
    first_values = np.unique([values[0, 0] for values in series])
    successors: dict[int, tuple[int, int]] = {}
    for index, values in enumerate(series):
        candidates = values[1 : len(values) + 1 - max(MIN_OVERLAP_STEPS, len(values) // 8), 0]
        ranks = first_values.searchsorted(candidates).clip(max=len(first_values) - 1)
        for hop in (np.flatnonzero(first_values[ranks] == candidates) + 1).tolist():
            overlap = values[hop:]
            other = by_prefix.get(overlap[:MIN_OVERLAP_STEPS].tobytes(), index)
            matches = other != index and np.array_equal(overlap, series[other][: len(overlap)])
            # A signal with few distinct values, such as a switch, can match by chance.
            if matches and len(np.unique(overlap)) >= MIN_OVERLAP_STEPS:
                successors[index] = other, hop
                break
        if index > 100 and len(successors) < index / 10:
            break
    if len(successors) < len(series) / 2:
        return None
    recording_indices, starts = np.full(len(series), -1), np.zeros(len(series), int)
    has_predecessor = {other for other, _ in successors.values()}
    for first in sorted(range(len(series)), key=has_predecessor.__contains__):
        index, start = first, 0
        while recording_indices[index] < 0:
            recording_indices[index], starts[index] = first, start
            index, hop = successors.get(index, (index, 0))
            start += hop
    median_hop = int(np.median([hop for _, hop in successors.values()]))
    return WindowIndex(max(map(len, series)), median_hop, recording_indices, starts)


def split_train_test(
    train: Dataset, test: Dataset, min_length: int, *, are_cases: bool, has_classes: bool
) -> tuple[Dataset, Dataset]:
    """Return the two data sets without what they share, which is removed from only one of them.

    Training loses it if that is a small part, or a smaller part than of ``test``. Training never
    loses a class or most of its steps.
    """
    train_rest = remove_shared_steps(train, test, min_length, are_cases=are_cases)
    if train_rest is train:
        return train, test
    test_rest = remove_shared_steps(test, train, min_length, are_cases=are_cases)
    train_loss, test_loss = (
        1 - sum(map(len, rest.series)) / sum(map(len, whole.series))
        for rest, whole in ((train_rest, train), (test_rest, test))
    )
    can_reduce_train = train_loss <= MAX_TRAIN_LOSS and not (
        has_classes
        and np.setdiff1d(train.concatenate_targets(), train_rest.concatenate_targets()).size
    )
    can_reduce_test = 0 < test_loss <= MAX_TEST_LOSS
    problem = f"{train_loss:.1%} of the training data and {test_loss:.1%} of the test data overlap"
    if can_reduce_train and (train_loss <= max(SMALL_TRAIN_LOSS, test_loss) or not can_reduce_test):
        warnings.warn(f"{problem}; the overlap is left out of training", DataWarning, stacklevel=2)
        return train_rest, test
    template = "{}, so too little is left to train on or to score; test on other data, or omit {}"
    require(can_reduce_test, template, problem, Option("test"))
    warnings.warn(f"{problem}; the overlap is left out of the score", DataWarning, stacklevel=2)
    return train, test_rest


def remove_shared_steps(
    dataset: Dataset, other: Dataset, min_length: int, *, are_cases: bool
) -> Dataset:
    """Return ``dataset`` without the stretches that ``other`` repeats, or itself if there are none.

    Recordings are split into runs of at least ``min_length`` steps. Cases are removed whole.
    """
    masks = _find_shared_steps(*_match_precision(dataset.series, other.series))
    if are_cases:
        masks = [np.full(len(mask), mask.mean() >= MIN_SHARED_FRACTION) for mask in masks]
    if not any(mask.any() for mask in masks):
        return dataset
    return dataset.select_steps([~mask for mask in masks], min_length)


def _match_precision(*collections: Sequence[Floats]) -> list[Sequence[Floats]]:
    """Round every collection as the coarsest is rounded, so that an exported copy still matches."""
    roundings: list[Callable[[Floats], Any]] = [
        *(partial(np.round, decimals=count) for count in range(MAX_DECIMALS + 1)),
        lambda values: values.astype(np.float32).astype(np.float64),
    ]
    samples = [
        np.concatenate(
            [values[:: len(values) // 100 + 1] for values in series[:: len(series) // 100 + 1]]
        )
        for series in collections
    ]
    with np.errstate(over="ignore"):
        for round_values in roundings:
            is_rounded = [np.array_equal(round_values(sample), sample) for sample in samples]
            if any(is_rounded):
                pairs = zip(collections, is_rounded, strict=True)
                return [
                    series if is_same else list(map(round_values, series))
                    for series, is_same in pairs
                ]
    return list(collections)


def _find_shared_steps(series: Sequence[Floats], others: Sequence[Floats]) -> list[Mask]:
    """Return a mask for each of ``series``: its steps that exactly copy a stretch of ``others``.

    ``others`` are cut into blocks. A mask covers each matching block and a block on either side,
    and so the whole of any shared stretch of two blocks or more.
    """
    bits_per_change = _estimate_entropy(others)
    min_bits = np.log2(float(sum(map(len, series))) * sum(map(len, others))) + CHANCE_MARGIN_BITS

    def is_informative(values: Floats) -> bool:
        return bool(np.diff(values, axis=0).any(axis=1).sum() * bits_per_change >= min_bits)

    whole_series = {hash(values.tobytes()) for values in others}
    masks = [
        np.full(len(values), hash(values.tobytes()) in whole_series and is_informative(values))
        for values in series
    ]
    median_length = int(min(np.median(list(map(len, items))) for items in (series, others)))
    max_length = max(1 << median_length.bit_length() >> 3, MIN_BLOCK_STEPS)
    for length in sorted({min(max_length, SHORT_BLOCK_STEPS), min(max_length, LONG_BLOCK_STEPS)}):
        for index, step in _match_blocks(series, others, length):
            block = series[index][step : step + length]
            # In near silence, a short block of a few distinct values can match by chance.
            is_varied = length == LONG_BLOCK_STEPS or 2 * len(set(_hash_blocks(block, 1))) > length
            if is_varied and is_informative(block):
                masks[index][max(step - length, 0) : step + 2 * length] = True
    return masks


def _match_blocks(series: Sequence[Floats], others: Sequence[Floats], length: int) -> Any:
    """Return the ``(series index, step)`` of each copy of a block of ``others``."""
    blocks = np.unique(np.concatenate([_hash_blocks(item, length)[::length] for item in others]))
    # A table of hash residues rules out most steps much faster than a binary search does.
    table_size = np.uint64(32 * len(blocks) + 1)
    is_candidate = np.zeros(table_size, bool)
    is_candidate[blocks % table_size] = True
    parts = []
    for index, values in enumerate(series):
        hashes = _hash_blocks(values, length)
        steps = np.flatnonzero(is_candidate[hashes % table_size])
        ranks = blocks.searchsorted(hashes[steps]).clip(max=len(blocks) - 1)
        rows = np.column_stack([ranks, np.full(len(steps), index), steps])
        parts.append(rows[blocks[ranks] == hashes[steps]])
    matches = np.concatenate(parts)
    # A block that recurs in one series is periodic, and one at the same step of many is a preamble.
    is_copy = np.ones(len(matches), bool)
    for column in 1, 2:
        pairs = matches[:, 0] * (matches[:, column].max(initial=0) + 1) + matches[:, column]
        _, inverse, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        is_copy &= counts[inverse] <= MAX_COPIES
    return matches[is_copy, 1:].tolist()


def _hash_blocks(values: Floats, length: int) -> NDArray[np.uint64]:
    """Return a hash of the ``length`` steps from each step on. ``length`` is a power of two."""

    def combine_hashes(left: NDArray[np.uint64], right: NDArray[np.uint64]) -> NDArray[np.uint64]:
        mixed = (left ^ left >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        return np.asarray((mixed ^ mixed >> np.uint64(29)) + right)

    # Adding zero turns -0.0 into 0.0.
    hashes = reduce(combine_hashes, (np.asarray(values, np.float64) + 0.0).view(np.uint64).T)
    for span in 1 << np.arange(length.bit_length() - 1):
        hashes = combine_hashes(hashes[:-span], hashes[span:])
    return np.asarray(hashes)


def _estimate_entropy(series: Sequence[Floats]) -> float:
    """Return the entropy of the differences between steps, in bits per nonzero difference."""
    sampled = series[:: len(series) // 1000 + 1]
    max_steps = MAX_ENTROPY_STEPS // len(sampled)
    differences = np.concatenate([np.diff(values[:max_steps], axis=0) for values in sampled])
    changes = differences[differences.any(axis=1)]
    probabilities = np.unique(_hash_blocks(changes, 1), return_counts=True)[1] / max(
        len(changes), 1
    )
    return float(-probabilities @ np.log2(probabilities))
