"""Conversion from a placed design to the router's connections, and from routes to features."""

import re
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from intesn.numeric import Floats, Integers
from intesn.platforms.families.xc7.fasm import Features
from intesn.platforms.families.xc7.readback.cells import RoutedDesign, get_site_name
from intesn.platforms.families.xc7.readback.device import NO_INDEX, SLOW_MAX
from intesn.platforms.families.xc7.readback.routes import Forest
from intesn.platforms.families.xc7.router.graph import RoutingGraph
from intesn.platforms.families.xc7.router.search import MAX_PATH_NODES, Connections
from intesn.platforms.families.xc7.truth_tables import reorder_inputs

LUT_PIN = re.compile(r"SLICE.*/[A-D][1-6]")
LUT_PIN_COUNT = 6
LOWER_HALF = (1 << 32) - 1


class RoutingJob:
    """The connections to a design's ``unrouted`` pins. The pins of a LUT are interchangeable.

    Attributes:
        pins: The design's sink pin for each connection.
        timed_count: The number of signal connections. The constant connections follow them.
        reserved_nodes: The nodes of the design's existing routes.
        goal_delays: The delay of each pin at which a connection may end, at the four corners.
    """

    def __init__(
        self, design: RoutedDesign, unrouted: Collection[str], graph: RoutingGraph
    ) -> None:
        self._design, nets = design, defaultdict(list)
        for pin, source in design.links.items():
            if pin in unrouted:
                nets[design.get_node(source)].append(pin)
        self.timed_count = sum(map(len, nets.values()))
        for pin, is_high in design.ties.items():
            if pin in unrouted:
                nets[self._find_supply_node(graph, design.get_node(pin), is_high)].append(pin)
        self.pins = [pin for pins in nets.values() for pin in pins]

        forest = design.forest
        is_end = np.isin(forest.node, [design.get_node(pin) for pin in self.pins])
        is_end[forest.parent[forest.parent != NO_INDEX]] = True
        self.reserved_nodes = np.setdiff1d(
            forest.node[forest.mask_ancestors(np.flatnonzero(~is_end))], list(nets)
        )

        self._pin_choices = [self._list_equivalent_pins(pin) for pin in self.pins]
        goals = np.full((len(self.pins), LUT_PIN_COUNT), NO_INDEX, np.int32)
        self.goal_delays: Floats = np.zeros((*goals.shape, 4))
        for link, choices in enumerate(self._pin_choices):
            goals[link, : len(choices)] = [design.get_node(pin) for pin in choices]
            self.goal_delays[link, : len(choices)] = [design.get_pin(pin).delay for pin in choices]
        self.links = Connections(
            np.cumsum([0, *map(len, nets.values())], dtype=np.int32),
            np.array(list(nets), np.int32),
            goals,
            self.goal_delays[:, :, SLOW_MAX].astype(np.float32),
            np.zeros((len(goals), MAX_PATH_NODES, 3), np.int32),
            np.zeros(len(goals), np.int32),
            *np.zeros((2, len(goals)), np.float32),
        )

    def _find_supply_node(self, graph: RoutingGraph, node: int, is_high: bool) -> int:
        """Return the VCC or GND node of the switch box that serves the pin ``node``."""
        device = self._design.device
        while graph.feeder[node] != NO_INDEX:
            node = graph.feeder[node]
        tile = device.grid[graph.box[node, 0], graph.box[node, 2]]
        return int(
            device.get_node(
                tile, device.get_tile_type(tile).wires["VCC_WIRE" if is_high else "GND_WIRE"]
            )
        )

    def _list_equivalent_pins(self, pin: str) -> list[str]:
        if not LUT_PIN.fullmatch(pin):
            return [pin]
        # A LUT that holds two functions needs its sixth pin high.
        is_split = f"{get_site_name(pin)}/{pin[-2].lower()}5lut" in self._design.gates
        return [f"{pin[:-1]}{number + 1}" for number in range(LUT_PIN_COUNT - is_split)]

    def write_features(self, features: Features, forest: Forest, choices: Integers) -> None:
        """Add the routes of ``forest`` to ``features``, and permute each LUT to match its pins."""
        design, device = self._design, self._design.device
        for tile, pip in zip(forest.tile.tolist(), forest.pip.tolist(), strict=True):
            if pip != NO_INDEX and not device.pips.fixed[pip]:
                features.setdefault(device.tile_names[tile], {})[device.pip_names[pip]] = 1
        pin_map = {
            p: pins[k] for p, pins, k in zip(self.pins, self._pin_choices, choices, strict=True)
        }
        for name, site in design.sites.items():
            for letter in "ABCD" if site.kind.startswith("SLICE") else "":
                table = self._reorder_lut_inputs(f"{name}/", letter, pin_map)
                features[device.tile_names[site.tile]][f"{site.feature_prefix}{letter}LUT.INIT"] = (
                    table
                )

    def _reorder_lut_inputs(self, site: str, letter: str, pin_map: dict[str, str]) -> int:
        pins, tables = [f"{site}{letter}{number + 1}" for number in range(LUT_PIN_COUNT)], {}
        for size in 5, 6:
            if gate := self._design.gates.get(f"{site}{letter.lower()}{size}lut"):
                tables[size] = reorder_inputs(
                    gate.table, [pin_map[str(pin)] for pin in gate.inputs], pins
                )
        lut6_table = tables.get(6, 0)
        return lut6_table & ~LOWER_HALF | tables.get(5, lut6_table) & LOWER_HALF


def build_forest(links: Connections) -> tuple[Forest, Integers]:
    """Return the routes, and each connection's sink entry. Two nets may still share a node."""
    link, depth = np.nonzero(np.arange(MAX_PATH_NODES) < links.lengths[:, None])
    node, tile, pip = links.paths[link, depth].T
    net = links.first.searchsorted(link, "right")
    _, unique_steps, entry = np.unique(net << 32 | node, return_index=True, return_inverse=True)
    parent = np.where(pip == NO_INDEX, NO_INDEX, np.roll(entry, -1))
    return Forest(
        node[unique_steps], parent[unique_steps], tile[unique_steps], pip[unique_steps]
    ), entry[depth == 0]
