"""The routing graph: the pips that the router may use, as arrays for its compiled search."""

from functools import cache
from typing import NamedTuple

import numpy as np

from intesn.numeric import Floats, Integers
from intesn.platforms.families.xc7.readback.device import (
    NO_INDEX,
    NS_PER_OHM_FEMTOFARAD,
    SLOW_MAX,
    SWITCH_BOXES,
    Device,
)

NEXT_PIP_LOAD_FF = 9.0  # The load of the pip that continues a route from a wire, in femtofarads.
MAX_STUB_PIPS = 4  # The most fixed pips between a site output and its switch box.


class RoutingGraph(NamedTuple):
    """A node's *exits* are its wires that drive pips. Tiles of one type share their pip lists.

    Attributes:
        first_exit: The index of each node's first exit, followed by the total count.
        exits: Each exit's tile, the tile's first wire, and the exit's index range in ``pips``.
        pips: Each pip's index and sink wire.
        pip_delays: Each pip's intrinsic delay, and its delay per femtofarad of load.
        node_delays: Each node's capacitance and wire delay.
        box: The minimum and maximum column and row of a node's exits. A node that leads only into a
            site has the coordinates of its switch box.
        reaches_switch_box: Whether a node leads to a switch box, and not only into a site.
        feeder: The driver of each node that has only one possible driver.
        feeder_delay: The delay from the feeder to the node.
    """

    first_exit: Integers
    exits: Integers
    pips: Integers
    pip_delays: Floats
    wire_nodes: Integers
    node_delays: Floats
    box: Integers
    reaches_switch_box: Integers
    feeder: Integers
    feeder_delay: Floats


def _select_usable_pips(device: Device, kind: str) -> Integers:
    """Return the fixed pips and the switch box pips with known bits, sorted by source wire."""
    known = device.database.get_bit_table(kind, "CLB_IO_CLK") if kind in SWITCH_BOXES else {}
    tile_pips = device.types[kind].pips.items()
    pips = np.array([p for name, p in tile_pips if device.pips.fixed[p] or (name, 0) in known], int)
    ordered: Integers = pips[device.pips.source[pips].argsort(kind="stable")]
    return ordered


@cache
def build_routing_graph(device: Device) -> RoutingGraph:
    pips, pip_lists, exits, nodes = device.pips, [np.empty(0, int)], [], []
    reaches_switch_box = np.zeros(device.node_count, bool)
    for kind, tile_type in device.types.items():
        usable = _select_usable_pips(device, kind)
        wires, starts, counts = np.unique(pips.source[usable], True, return_counts=True)
        starts += sum(map(len, pip_lists))
        pip_lists.append(usable)
        tiles = tile_type.tiles[:, None]
        columns = np.broadcast_arrays(tiles, device.first_wire[tiles], starts, starts + counts)
        exits.append(np.stack(columns, axis=-1, dtype=np.int32).reshape(-1, 4))
        nodes.append(device.get_node(tiles, wires).ravel())
        reaches_switch_box[nodes[-1]] |= kind in SWITCH_BOXES
    in_switch_box = reaches_switch_box.copy()
    node, usable = np.concatenate(nodes), np.concatenate(pip_lists)
    by_node = np.concatenate(exits)[node.argsort(kind="stable")]
    first_exit = np.append(0, np.bincount(node, minlength=device.node_count).cumsum())

    box = np.zeros((device.node_count, 4), np.int16)
    with_exits = np.flatnonzero(np.diff(first_exit))
    for axis, coordinates in enumerate((device.tile_x, device.tile_y)):
        for side, extreme in enumerate((np.minimum, np.maximum)):
            edge = extreme.reduceat(coordinates[by_node[:, 0]], first_exit[with_exits])
            box[with_exits, 2 * axis + side] = edge

    # VCC is only the default input of an idle multiplexer, so it is not a feeder.
    is_supply = np.array([name.endswith("VCC_WIRE") for name in device.pip_names])
    fed = np.flatnonzero((device.fixed_pip != NO_INDEX) & ~is_supply[device.fixed_pip])
    feeder = np.full(device.node_count, NO_INDEX, np.int32)
    feeder[fed] = device.get_node(device.fixed_tile[fed], pips.source[device.fixed_pip[fed]])
    for _ in range(MAX_STUB_PIPS):
        reaches_switch_box[feeder[fed[reaches_switch_box[fed]]]] = True

    for kind in SWITCH_BOXES:
        tiles, tile_pips = device.types[kind].tiles[:, None], list(device.types[kind].pips.values())
        sinks = device.get_node(tiles, np.unique(pips.sink[tile_pips]))
        coordinates = np.stack([device.tile_x[tiles]] * 2 + [device.tile_y[tiles]] * 2, axis=-1)
        box[sinks] = np.where(reaches_switch_box[sinks, None], box[sinks], coordinates)

    # A site output takes the coordinates of the switch box that it leads to.
    for _ in range(MAX_STUB_PIPS):
        stubs = fed[reaches_switch_box[fed] & ~in_switch_box[feeder[fed]]]
        box[feeder[stubs]] = box[stubs]

    load = device.node_capacitance + NEXT_PIP_LOAD_FF * reaches_switch_box
    wire_delay = (
        NS_PER_OHM_FEMTOFARAD * device.node_resistance * (load - device.node_capacitance / 2)
    )
    delay_per_load = NS_PER_OHM_FEMTOFARAD * pips.resistance
    return RoutingGraph(
        first_exit.astype(np.int32),
        by_node,
        np.stack([usable, pips.sink[usable]], axis=1, dtype=np.int32),
        np.stack([pips.delay[:, SLOW_MAX], delay_per_load], axis=1, dtype=np.float32),
        device.wire_nodes,
        np.stack([load, wire_delay], axis=1, dtype=np.float32),
        box,
        reaches_switch_box,
        feeder,
        pips.delay[device.fixed_pip, SLOW_MAX].astype(np.float32),
    )
