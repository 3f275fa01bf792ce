"""Legalisation: assigns each group to slots that satisfy the slice constraints."""

import numpy as np

from intesn.numeric import Floats, Integers
from intesn.platforms.families.xc7.placer.fabric import (
    LAST_SLOT,
    NO_INDEX,
    RAM,
    SLICE,
    SLOTS,
    Fabric,
)
from intesn.platforms.families.xc7.placer.groups import Group
from intesn.platforms.families.xc7.placer.layout import (
    DeviceCapacityError,
    Layout,
    create_empty_layout,
)
from intesn.platforms.families.xc7.placer.moves import assign_slot, can_move, compiled

CONTROL_SET_RADIUS = 2  # Extra tiles to search for a slice that already has the control set.


@compiled
def _is_empty(layout: Layout, start: int, width: int) -> bool:
    for slot in range(start, start + width):  # noqa: SIM110
        if layout.occupant[slot] != NO_INDEX:
            return False
    return True


@compiled
def _find_nearest_gap(
    layout: Layout,
    sites: Integers,
    offsets: Integers,
    column: int,
    row: int,
    source: int,
    width: int,
) -> int:
    """Return the first slot of the nearest empty run that can take the run at ``source``."""
    fallback, max_distance = NO_INDEX, 1 << 30
    is_clocked = width < SLOTS and layout.occupant[source | 1] != NO_INDEX
    for index in range(len(offsets)):
        x, y = column + offsets[index, 0], row + offsets[index, 1]
        distance = abs(offsets[index, 0]) + abs(offsets[index, 1])
        if distance > max_distance:
            break
        for half in range(2 * (0 <= x < sites.shape[0] and 0 <= y < sites.shape[1])):
            first = sites[x, y, half] * SLOTS
            for quarter in range(0 if first < 0 else 4 if width < SLOTS else 1):
                target = first + 2 * quarter + (source % 2 if width == 1 else 0)
                if _is_empty(layout, target, width) and can_move(layout, source, target, width):
                    has_flip_flop = False
                    for slot in range(first + 1, first + LAST_SLOT, 2):
                        has_flip_flop |= layout.occupant[slot] != NO_INDEX
                    if has_flip_flop or not is_clocked:
                        return int(target)
                    if fallback == NO_INDEX:
                        fallback, max_distance = target, distance + CONTROL_SET_RADIUS
    return fallback


def legalise_placement(groups: list[Group], fabric: Fabric, locations: Floats) -> Layout:
    """Assign each group the nearest legal slots: widest first, then nearest the centre first."""
    layout = create_empty_layout(groups, fabric)
    # Each group is staged after the last site, so that can_move can be applied to it.
    staging = 2 * SLOTS * len(fabric.locations[::2])  # Even, like the first slot of a site.
    first_nodes = np.cumsum([0, *(len(group.nodes) for group in groups)])
    columns, rows = fabric.locations.max(axis=0) + 1
    offsets = np.indices((2 * columns, 2 * rows)).reshape(2, -1).T - (columns, rows)
    offsets = offsets[np.abs(offsets).sum(axis=1).argsort(kind="stable")]
    sites = np.full((len(fabric.sites_by_kind), columns, rows, 2), NO_INDEX)
    for kind, kind_sites in enumerate(fabric.sites_by_kind):
        is_first = np.zeros(len(kind_sites), bool)
        is_first[np.unique(fabric.locations[kind_sites], return_index=True, axis=0)[1]] = True
        sites[
            kind, fabric.locations[kind_sites, 0], fabric.locations[kind_sites, 1], 1 - is_first
        ] = kind_sites

    distances = np.abs(locations - np.median(locations, axis=0)).sum(axis=1)
    for index in np.lexsort((distances, [-group.width for group in groups])).tolist():
        group = groups[index]
        column, row = locations[index]
        row += (group.width // SLOTS - 1) / 2 * (group.kind not in (SLICE, RAM))
        for node, k in enumerate(group.nodes, first_nodes[index]):
            layout.occupant[staging + k] = node
        source = staging + (min(group.nodes) if group.width == 1 else 0)
        kind_sites = sites[group.kind]
        start = _find_nearest_gap(
            layout, kind_sites, offsets, round(column), round(row), source, group.width
        )
        if start == NO_INDEX:
            raise DeviceCapacityError("the design is too large for intesn's placer")
        for node, k in enumerate(group.nodes, first_nodes[index]):
            assign_slot(layout, node, start + staging + k - source)
            layout.occupant[staging + k] = NO_INDEX
    return layout
