import numpy as np

from intesn.training.solvers.selection import fill_slots, rank_groups


def test_group_ranking_matches_exhaustive_greedy_search():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, 9, 3)) + rng.normal(size=(60, 1, 3))
    targets = features.reshape(60, -1) @ rng.normal(size=(27, 2))

    def compute_loss(groups):
        selected = features[:, groups].reshape(60, -1)
        weights = np.linalg.solve(
            selected.T @ selected + 4 * np.eye(selected.shape[1]), selected.T @ targets
        )
        return np.sum((targets - selected @ weights) ** 2) + 4 * np.sum(weights**2)

    expected = []
    for _ in range(6):
        expected.append(
            min(set(range(9)) - set(expected), key=lambda group: compute_loss([*expected, group]))
        )
    order = rank_groups(features, targets, 5, 4)
    assert order[:6] == expected
    assert sorted(order) == list(range(9))


def test_slot_filling_matches_exhaustive_greedy_search():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, 12)) + rng.normal(size=(60, 1))
    targets = features @ rng.normal(size=(12, 2))
    slots, capacities = np.arange(12) % 3, np.array([3, 1, 2])

    def compute_loss(columns):
        selected = features[:, columns]
        cross = selected.T @ targets
        return -np.sum(
            cross * np.linalg.solve(selected.T @ selected + 4 * np.eye(len(columns)), cross)
        )

    expected = []
    for _ in range(6):
        remaining = capacities - np.bincount(slots[expected], minlength=3)
        allowed = [
            column for column in range(12) if remaining[slots[column]] and column not in expected
        ]
        expected.append(min(allowed, key=lambda column: compute_loss([*expected, column])))
    assert fill_slots(features, targets, slots, capacities, 4).tolist() == expected
