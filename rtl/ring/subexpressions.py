"""Common-subexpression elimination among the outputs of a readout with constant weights."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from intesn.network import Readout
from intesn.rtl.common.compressor import MAX_COUNTER_INPUTS

GROUP_RADIUS = 30  # In neurons. Only nearby features are grouped, as wires cost more than LUTs.


def iter_shared_groups(readout: Readout) -> Iterator[tuple[list[int], list[tuple[int, int]]]]:
    """Yield groups of up to six features, each with the ``(output, weight bit)`` pairs that add it.

    Every set bit of every weight falls in exactly one group. The search is greedy: a group starts
    from the most used feature, and grows by the feature that retains the most consumers.
    """
    consumers = list(product(range(readout.outputs), range(readout.weight_bits)))
    pending = np.array([readout.weights[output] >> bit & 1 for output, bit in consumers], bool)
    seeds = pending.sum(axis=0) > 1
    while seeds.any():
        features = [int((pending.sum(axis=0) * seeds).argmax())]
        sharing = pending[:, features[0]].copy()
        while len(features) < MAX_COUNTER_INPUTS and sharing.sum() > 1:
            uses = pending[sharing].sum(axis=0)
            uses[features] = 0
            uses[: max(max(features) - GROUP_RADIUS, 0)] = uses[min(features) + GROUP_RADIUS :] = 0
            features.append(int(uses.argmax()))
            sharing &= pending[:, features[-1]] & (uses.max() > 0)
        if sharing.sum() > 1:
            pending[np.ix_(sharing, np.array(features))] = False
            yield features, [consumers[index] for index in np.flatnonzero(sharing)]
        else:
            seeds[features[0]] = False
        seeds &= pending.sum(axis=0) > 1
    for consumer, unshared in zip(consumers, pending, strict=True):
        features = np.flatnonzero(unshared).tolist()
        for start in range(0, len(features), MAX_COUNTER_INPUTS):
            yield features[start : start + MAX_COUNTER_INPUTS], [consumer]
