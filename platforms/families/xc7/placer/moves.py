"""The annealer's inner loop. Each move swaps the contents of two equally long runs of slots."""

from typing import NamedTuple

import numpy as np
from numba import njit

from intesn.numeric import Floats, Integers
from intesn.platforms.families.xc7.placer.fabric import CARRY_SLICE, LAST_SLOT, NO_INDEX, SLOTS
from intesn.platforms.families.xc7.placer.layout import Layout

TRIES_PER_GROUP = 5
DRAWS_PER_MOVE = 6
SLICE_MOVE_FRACTION = 0.1  # The fraction of moves that swap whole slices.
MAX_SLICE_INPUTS = 18  # A slice has 28 inputs, but dense logic cannot route many more than 18.

compiled = njit(cache=True, nogil=True, _nrt=False, forceinline=True, error_model="numpy")


class Wires(NamedTuple):
    """The wires of a node have the indices from ``first[node]`` up to ``first[node + 1]``."""

    first: Integers
    far_node: Integers
    connection: Integers


@compiled
def _sample_move(layout: Layout, node: int, radius: float, draw: Floats) -> tuple[int, int, int]:
    """Return the start of the node's run, the start of a run within ``radius``, and their width."""
    x_draw, y_draw, site_draw, width_draw, quarter_draw = draw[:5]
    _, columns, rows, _ = layout.nearest.shape
    column = min(max(round(layout.location[node, 0] + (2 * x_draw - 1) * radius), 0), columns - 1)
    row = min(max(round(layout.location[node, 1] + (2 * y_draw - 1) * radius), 0), rows - 1)
    target = layout.nearest[layout.kind[node], column, row, int(2 * site_draw)] * SLOTS
    source, width = layout.slot[node] - layout.offset[node], layout.width[node]
    if width < SLOTS and width_draw < SLICE_MOVE_FRACTION:
        return source - source % SLOTS, target, SLOTS
    if width < SLOTS:
        target += 2 * int(4 * quarter_draw) + source % SLOTS % 2
    # Widen both runs to contain the whole group that occupies the target.
    other = layout.occupant[target + LAST_SLOT * (width >= SLOTS)]
    if other != NO_INDEX and width >= SLOTS:
        return source, layout.slot[other] - layout.offset[other], max(width, layout.width[other])
    if other != NO_INDEX and layout.width[other] == 2:
        return source - layout.offset[other], target - layout.offset[other], 2
    return source, target, width


@compiled
def can_move(layout: Layout, source: int, target: int, width: int) -> bool:
    """Return whether the run at ``source`` can legally replace the run at ``target``."""
    control_set, input_count = NO_INDEX, 0
    for k in range(width):
        node = layout.occupant[source + k]
        if node == NO_INDEX:
            continue
        if not 0 <= k - layout.offset[node] <= width - layout.width[node]:
            return False
        if layout.kind[node] == CARRY_SLICE and layout.headroom[target // SLOTS] * SLOTS < width:
            return False
        control_set, input_count = (
            max(control_set, layout.control_set[node]),
            input_count + layout.input_count[node],
        )
    if width >= SLOTS or not input_count:
        return True
    first = target - target % SLOTS
    for slot in range(first, first + LAST_SLOT):
        node = layout.occupant[slot]
        if node != NO_INDEX and not target <= slot < target + width:
            input_count += layout.input_count[node]
            if control_set != NO_INDEX and NO_INDEX != layout.control_set[node] != control_set:
                return False
    return input_count <= MAX_SLICE_INPUTS


@compiled
def _compute_cost_change(
    layout: Layout, wires: Wires, weights: Floats, source: int, target: int, width: int
) -> float:
    """Return the change in the weighted wire length of the run at ``source`` after a swap."""
    change = 0.0
    for k in range(width):
        node = layout.occupant[source + k]
        if node == NO_INDEX:
            continue
        column, row = layout.location[node]
        new_column, new_row = layout.site_locations[(target + k) // SLOTS]
        for wire in range(wires.first[node], wires.first[node + 1]):
            far = wires.far_node[wire]
            if 0 <= layout.slot[far] - source < width or 0 <= layout.slot[far] - target < width:
                continue
            far_column, far_row = layout.location[far, 0], layout.location[far, 1]
            length = abs(new_column - far_column) + abs(new_row - far_row)
            change += weights[wire] * (length - abs(column - far_column) - abs(row - far_row))
    return change


@compiled
def assign_slot(layout: Layout, node: int, slot: int) -> None:
    layout.occupant[slot] = node
    if node != NO_INDEX:
        layout.slot[node] = slot
        layout.location[node, 0], layout.location[node, 1] = layout.site_locations[slot // SLOTS]


@compiled
def try_moves(
    layout: Layout,
    wires: Wires,
    weights: Floats,
    nodes: Integers,
    draws: Floats,
    radius: float,
    temperature: float,
) -> float:
    """Try moves for each of ``nodes``. Return the fraction of legal moves that were accepted."""
    legal_count, accepted_count = 1, 0
    for index, draw in enumerate(draws):
        # Consecutive tries for one group keep its wires in the CPU cache.
        node, acceptance_draw = nodes[index // TRIES_PER_GROUP], draw[5]
        source, target, width = _sample_move(layout, node, radius, draw)
        if (
            abs(source // SLOTS - target // SLOTS) * SLOTS >= width
            and can_move(layout, source, target, width)
            and can_move(layout, target, source, width)
        ):
            legal_count += 1
            cost_change = _compute_cost_change(layout, wires, weights, source, target, width)
            cost_change += _compute_cost_change(layout, wires, weights, target, source, width)
            if cost_change <= 0 or acceptance_draw < np.exp(-cost_change / temperature):
                accepted_count += 1
                for k in range(width):
                    leaving = layout.occupant[source + k]
                    assign_slot(layout, layout.occupant[target + k], source + k)
                    assign_slot(layout, leaving, target + k)
    return accepted_count / legal_count
