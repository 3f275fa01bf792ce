"""Greedy forward selection of features for a ridge regression."""

import numpy as np

from intesn.numeric import Floats, Integers


def rank_groups(features: Floats, targets: Floats, round_count: int, alpha: float) -> list[int]:
    """Rank the groups of centred ``(rows, groups, size)`` features.

    Each round selects the group that reduces the loss most, by a step of a pivoted block Cholesky
    factorisation. The remaining groups follow in order of the reduction that each would then give.
    """
    row_count, group_count, size = features.shape
    flat, by_group = features.reshape(row_count, -1), features.swapaxes(0, 1)
    grams = by_group.swapaxes(1, 2) @ by_group + (alpha * np.eye(size)).astype(flat.dtype)
    cross = (flat.T @ targets.astype(flat.dtype)).reshape(group_count, size, -1)
    factor = np.empty((min(round_count, group_count) * size, group_count * size), flat.dtype)
    order: list[int] = []
    while True:
        gains = np.sum(np.linalg.solve(grams, cross) * cross, axis=(1, 2))
        remaining = [group for group in np.argsort(-gains).tolist() if group not in order]
        if (rank := len(order) * size) == len(factor):
            return order + remaining
        order.append(best := remaining[0])
        columns = slice(best * size, (best + 1) * size)
        whitening = np.linalg.inv(np.linalg.cholesky(grams[best]))
        update = whitening @ (flat[:, columns].T @ flat - factor[:rank, columns].T @ factor[:rank])
        update.reshape(size, group_count, size)[:, order] = 0
        factor[rank : rank + size] = update
        blocks = update.reshape(size, group_count, size).transpose(1, 2, 0)
        cross -= blocks @ (whitening @ cross[best])
        grams -= blocks @ blocks.swapaxes(1, 2)


def fill_slots(
    features: Floats, targets: Floats, slots: Integers, capacities: Integers, alpha: float
) -> Integers:
    """Select columns of centred ``(rows, features)`` one at a time, until each slot is full.

    Feature ``i`` belongs to ``slots[i]``, and slot ``j`` takes ``capacities[j]`` features.
    """
    gram, cross = features.T @ features, features.T @ targets.astype(features.dtype)
    variances, capacities = gram.diagonal() + alpha, capacities.copy()
    factor = np.empty((capacities.sum(), len(gram)), gram.dtype)
    selected, available = np.empty(len(factor), int), np.ones(len(gram), bool)
    for rank in range(len(factor)):
        gains = np.einsum("ij,ij->i", cross, cross) / variances
        selected[rank] = best = np.where(available & (capacities[slots] > 0), gains, -1).argmax()
        pivot = np.sqrt(variances[best])
        factor[rank] = update = (gram[best] - factor[:rank, best] @ factor[:rank]) / pivot
        cross -= np.outer(update, cross[best] / pivot)
        variances = np.maximum(variances - update**2, alpha)
        available[best] = False
        capacities[slots[best]] -= 1
    return selected
