"""The placement flow: global placement, legalisation, then timing-driven simulated annealing."""

from pathlib import Path

import numpy as np

from intesn.numeric import Floats, Integers
from intesn.platforms.families.xc7.hooks import PACKED_FILE, SURVEY_FILE
from intesn.platforms.families.xc7.placer.fabric import SLICE, Fabric
from intesn.platforms.families.xc7.placer.global_placement import place_globally
from intesn.platforms.families.xc7.placer.groups import Grouper
from intesn.platforms.families.xc7.placer.legalisation import legalise_placement
from intesn.platforms.families.xc7.placer.moves import (
    DRAWS_PER_MOVE,
    TRIES_PER_GROUP,
    Wires,
    try_moves,
)
from intesn.platforms.families.xc7.placer.timing import Connections, TimingWeights
from intesn.platforms.flow.netlist import Netlist
from intesn.platforms.flow.process import PollCallback

TEMPERATURES = np.geomspace(5, 0.4, 60)  # In tiles of wire length.
SWEEP_COUNT = 6  # Sweeps over all groups at each temperature.
MIN_RADIUS, INITIAL_RADIUS, MAX_RADIUS = 1.5, 4.0, 40.0
TARGET_ACCEPTANCE = 0.3  # The move radius adapts until this fraction of moves is accepted.
MAX_PRIMARY_FF_FRACTION = 0.75  # Above this utilisation of the primary bels, 5FFs are used too.
MIN_SHARED_LUT_SLACK_NS = 0.3  # A LUT with less slack is not paired with a second function.


def _index_wires(source: Integers, sink: Integers, selected: Integers, node_count: int) -> Wires:
    """Index each ``selected`` connection under the nodes at both of its ends."""
    near, far = (
        np.append(source[selected], sink[selected]),
        np.append(sink[selected], source[selected]),
    )
    order = near.argsort(kind="stable")
    first = near[order].searchsorted(np.arange(node_count + 1))
    return Wires(first, far[order], np.tile(selected, 2)[order])


def place_design(
    directory: Path, period: float, seed: int, *watches: PollCallback
) -> dict[str, str]:
    """Return the bel of each cell, given nextpnr's packed netlist and survey in ``directory``.

    ``period`` is the clock period in ns.

    Raises:
        DeviceCapacityError: The design is too large.
    """
    netlist, fabric = Netlist(directory / PACKED_FILE), Fabric(directory / SURVEY_FILE)
    connections = Connections(netlist)
    slacks = connections.estimate_slacks(period)
    grouper = Grouper(netlist, {cell for cell in slacks if slacks[cell] < MIN_SHARED_LUT_SLACK_NS})
    groups = grouper.build_groups(MAX_PRIMARY_FF_FRACTION * 4 * len(fabric.sites_by_kind[SLICE]))

    nodes = [node for group in groups for node in group.nodes.values()]
    node_by_cell = {cell: index for index, node in enumerate(nodes) for cell in node.roles}
    node_by_cell |= {pin: index for index, pin in enumerate(fabric.pins, len(nodes))}
    cell_nodes = np.array([node_by_cell[cell] for cell in connections.cells], np.int32)
    source, sink = cell_nodes[connections.source], cell_nodes[connections.sink]
    first_nodes = np.cumsum([0, *(len(group.nodes) for group in groups)])
    node_groups = np.append(
        np.repeat(np.arange(len(groups)), np.diff(first_nodes)),
        len(groups) + np.arange(len(fabric.pins)),
    )
    is_external = node_groups[source] != node_groups[sink]
    wires = _index_wires(source, sink, np.flatnonzero(is_external), len(nodes))
    roles = {cell: role for node in nodes for cell, role in node.roles.items()}
    is_lut5 = np.array([roles.get(cell, "").startswith("5") for cell in connections.cells])
    timing_weights = TimingWeights(connections, period, is_external, is_lut5[connections.source])

    def compute_weights(lengths: Floats) -> Floats:
        for watch in watches:
            watch()
        return timing_weights.update_weights(lengths)

    rng, radius = np.random.default_rng(seed), INITIAL_RADIUS
    locations = place_globally(
        groups, fabric, node_groups[source], node_groups[sink], compute_weights, rng
    )
    layout = legalise_placement(groups, fabric, locations)
    for temperature in TEMPERATURES:
        lengths = np.abs(layout.location[source] - layout.location[sink]).sum(axis=1)
        weights = compute_weights(lengths)[wires.connection]
        for _ in range(SWEEP_COUNT):
            draws = rng.random((TRIES_PER_GROUP * len(groups), DRAWS_PER_MOVE), np.float32)
            acceptance = try_moves(
                layout, wires, weights, first_nodes[:-1], draws, radius, temperature
            )
        radius = min(max(radius * (1 + acceptance - TARGET_ACCEPTANCE), MIN_RADIUS), MAX_RADIUS)
    return {
        cell: fabric.format_bel_name(slot, role)
        for node, slot in zip(nodes, layout.slot.tolist(), strict=False)
        for cell, role in node.roles.items()
    }
