"""Finding cases that are equal except for rounding or slight noise."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array, csgraph
from scipy.spatial import KDTree

from intesn.numeric import Floats, Integers, ceil_div

# A duplicate lies within this fraction of both the median distance in its class and its own norm.
DUPLICATE_RADIUS = 0.15
PROJECTION_SIZE, MAX_PROJECTED_STEPS = 16, 128
NEIGHBOUR_COUNT = 16
SAMPLE_COUNT = 200  # Pairs that estimate the median distance, and series that estimate the scale.


def group_near_duplicates(series: Sequence[Floats], labels: Integers) -> Integers:
    """Return a group number for each case. Duplicates share a number."""
    # Constant series, as from an idle sensor, are equal without being duplicates.
    keys = (
        hash(values.tobytes()) if (values != values[0]).any() else index
        for index, values in enumerate(map(np.asarray, series))
    )
    # Groups are numbered by first appearance, since a hash differs between processes.
    numbers: dict[int, int] = {}
    exact_groups = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    first_indices = np.unique(exact_groups, return_index=True)[1]
    representatives = _find_representatives(
        [series[index] for index in first_indices], labels[first_indices]
    )
    return np.asarray(np.unique(representatives, return_inverse=True)[1][exact_groups])


def _find_representatives(series: Sequence[Floats], labels: Integers) -> Integers:
    """Return, for each case, the index of its first near duplicate, or else its own index."""
    rng, count = np.random.default_rng(0), len(series)
    points, median_distances = _project_series(series, rng), np.zeros(count)
    for members in (np.flatnonzero(labels == label) for label in np.unique(labels)):
        left, right = points[rng.choice(members, (2, SAMPLE_COUNT))]
        median_distances[members] = np.median(np.linalg.norm(left - right, axis=1))
    norms = np.sqrt(2) * np.linalg.norm(points, axis=1)
    radii = DUPLICATE_RADIUS * np.minimum(median_distances, norms)
    # An extra coordinate puts cases of different lengths outside each other's radius.
    points = np.c_[points, 4 * radii.max() * np.array(list(map(len, series)))]
    # The search is approximate (eps=1), since an exact one is quadratic in this many dimensions.
    distances, neighbours = KDTree(points).query(
        points, NEIGHBOUR_COUNT, eps=1, distance_upper_bound=radii.max()
    )
    rows, ranks = np.nonzero(distances < radii[:, None])
    graph = coo_array((np.ones(len(rows)), (rows, neighbours[rows, ranks])), (count, count))
    groups = csgraph.connected_components(graph, directed=False)[1]
    representatives = np.unique(groups, return_index=True)[1][groups]
    # Cases along a continuum, such as the phases of a clean wave, are connected but not duplicates.
    is_distant = np.linalg.norm(points - points[representatives], axis=1) > 2 * radii
    return np.where(np.isin(groups, groups[is_distant]), np.arange(count), representatives)


def _project_series(series: Sequence[Floats], rng: np.random.Generator) -> Floats:
    """Return random projections of the standardised series, which preserve their distances."""

    def centre_steps(values: Floats) -> Floats:
        steps = values[:: ceil_div(len(values), MAX_PROJECTED_STEPS)].clip(-1e150, 1e150)
        return np.asarray(steps - steps.mean(axis=0))

    sampled = series[:: len(series) // SAMPLE_COUNT + 1]
    scale = np.concatenate(list(map(centre_steps, sampled))).std(axis=0)
    axes = rng.normal(size=(MAX_PROJECTED_STEPS, len(scale), PROJECTION_SIZE))
    axes = (axes / np.where(scale > 1e-100, scale, np.inf)[:, None]).reshape(-1, PROJECTION_SIZE)
    points = np.array([steps.ravel() @ axes[: steps.size] for steps in map(centre_steps, series)])
    return np.asarray(points.clip(-1e100, 1e100))
