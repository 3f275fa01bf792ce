"""Clustering of the cells that must share part of a slice, or that benefit from doing so."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain, product

from intesn.platforms.families.xc7.placer.fabric import (
    CARRY_SLICE,
    LAST_SLOT,
    NO_INDEX,
    RAM,
    SLICE,
    SLOTS,
)
from intesn.platforms.families.xc7.placer.timing import BLOCK_RAM, CARRY, FF, LUT
from intesn.platforms.flow.netlist import Netlist, iter_pins

MAX_SHARED_INPUTS = 5  # Two functions fit one LUT if they have at most this many distinct inputs.
MAX_LOCAL_FAN_OUT = 12  # A net with more sinks does not indicate that its cells belong together.


@dataclass
class Node:
    """The contents of one slot.

    Attributes:
        roles: The bel role of each cell, such as ``6LUT``.
        control_set: The ID of a flip-flop's clock, enable and reset, which a whole slice shares.
        input_count: The number of wires that reach the node from outside its slice.
    """

    roles: dict[str, str] = field(default_factory=dict)
    control_set: int = NO_INDEX
    input_count: int = 0


@dataclass
class Group:
    """Nodes that move as one run of ``width`` slots, keyed by slot offset within the site."""

    kind: int
    width: int
    nodes: dict[int, Node]


def _collect_cells(groups: list[Group]) -> set[str]:
    return {cell for group in groups for node in group.nodes.values() for cell in node.roles}


class Grouper:
    """Groups a netlist that nextpnr has packed, in which each carry input has a dedicated LUT.

    A LUT that holds two functions is slower, so ``critical_luts`` are never paired.
    """

    def __init__(self, netlist: Netlist, critical_luts: Collection[str] = ()) -> None:
        self._critical_luts = critical_luts
        self._cells, self._drivers = netlist.cells, netlist.get_drivers_by_net()
        self._control_sets: dict[tuple[int, ...], int] = {}
        self._sinks: defaultdict[int, list[str]] = defaultdict(list)
        for name, cell in self._cells.items():
            for _, _, net in iter_pins(cell, "input"):
                self._sinks[net].append(name)

    def build_groups(self, ff_capacity: float = math.inf) -> list[Group]:
        """Return groups that contain each LUT, flip-flop, carry cell and block RAM exactly once.

        If there are more flip-flops than ``ff_capacity``, the excess is moved to 5FF bels.
        """
        groups = [
            self._make_carry_group(c)
            for c in self._select_cells(CARRY)
            if self._get_net(c, "CIN") == NO_INDEX
        ]
        for ram in self._select_cells(BLOCK_RAM):
            groups.append(Group(RAM, SLOTS, {LAST_SLOT: Node({ram: "RAMB18E1"})}))
        unassigned = set(self._select_cells(LUT)) - _collect_cells(groups)
        for lut in sorted(unassigned, key=lambda lut: (-len(self._get_input_nets(lut)), lut)):
            if lut in unassigned:
                unassigned.remove(lut)
                luts = [lut, *self._find_partner(lut, unassigned)]
                unassigned.difference_update(luts)
                groups.append(self._make_logic_group(luts))
        grouped = _collect_cells(groups)
        unpaired = (ff for ff in self._select_cells(FF) if ff not in grouped)
        groups += [Group(SLICE, 1, {1: self._make_ff_node(ff, input_count=1)}) for ff in unpaired]
        ff_count = sum(k % SLOTS % 2 for group in groups for k in group.nodes)
        return (
            self._pack_flip_flops(groups, ff_count - ff_capacity)
            if ff_count > ff_capacity
            else groups
        )

    def _pack_flip_flops(self, groups: list[Group], excess: float) -> list[Group]:
        """Move up to ``excess`` unpaired flip-flops into the 5FF bel beside a neighbour.

        The 5FF takes the bypass input. That is free if the host flip-flop is fed by its own LUT.
        Otherwise the host must be fed through the LUT, as a route-through.
        """
        hosts = {
            ff: group
            for group in groups
            if group.kind == SLICE and 1 in group.nodes
            if all(len(node.roles) == 1 for node in group.nodes.values())
            for ff in group.nodes[1].roles
        }
        merged: set[str] = set()
        for width, ff in product((2, 1), list(hosts)):
            if len(merged) < excess and ff in hosts and hosts[ff].width == 1:
                control_set = hosts[ff].nodes[1].control_set
                nearby = (hosts[other] for other in self._find_neighbours(ff) if other in hosts)
                candidates = (
                    g for g in nearby if (g.width, g.nodes[1].control_set) == (width, control_set)
                )
                if host := next(candidates, None):
                    del hosts[next(iter(host.nodes[1].roles))], hosts[ff]
                    host.nodes[1].roles[ff] = "5FF"
                    host.nodes[1].input_count += 1
                    host.width, host.nodes = 2, {0: Node()} | host.nodes
                    merged.add(ff)
        return [
            g for g in groups if g.width > 1 or 0 in g.nodes or not merged & {*g.nodes[1].roles}
        ]

    def _find_neighbours(self, cell: str) -> list[str]:
        """Return the cells one local net away, followed by the cells two local nets away."""

        def iter_adjacent(name: str) -> Iterator[str]:
            for net in (self._get_net(name, port) for port in self._cells[name]["connections"]):
                if net in self._drivers and len(self._sinks[net]) <= MAX_LOCAL_FAN_OUT:
                    yield from (self._drivers[net], *self._sinks[net])

        adjacent = list(iter_adjacent(cell))
        return [other for other in chain(adjacent, *map(iter_adjacent, adjacent)) if other != cell]

    def _select_cells(self, kind: str) -> list[str]:
        return [name for name, cell in self._cells.items() if cell["type"] == kind]

    def _get_net(self, cell: str, port: str) -> int:
        return next(iter(self._cells[cell]["connections"].get(port, [])), NO_INDEX)

    def _get_input_nets(self, *luts: str) -> set[int]:
        return {net for lut in luts for _, _, net in iter_pins(self._cells[lut], "input")}

    def _find_sink(self, cell: str, port: str, kind: str = FF, pin: str = "D") -> str | None:
        net = self._get_net(cell, port)
        sinks = (sink for sink in self._sinks[net] if self._cells[sink]["type"] == kind)
        return next((sink for sink in sinks if self._get_net(sink, pin) == net), None)

    def _has_single_sink(self, lut: str) -> bool:
        return len(self._sinks[self._get_net(lut, "O6")]) == 1

    def _make_ff_node(self, ff: str, input_count: int = 0) -> Node:
        synchronous = "X_FFSYNC" in self._cells[ff]["attributes"]
        key = (*(self._get_net(ff, port) for port in ("CK", "CE", "SR")), synchronous)
        return Node(
            {ff: "FF"}, self._control_sets.setdefault(key, len(self._control_sets)), input_count
        )

    def _make_lut_node(self, luts: list[str]) -> Node:
        roles = dict(zip(luts, ("6LUT", "5LUT"), strict=False))
        return Node(roles, input_count=len(self._get_input_nets(*luts)))

    def _make_carry_group(self, carry: str | None) -> Group:
        # The chain's carry input takes the bypass input, so the first flip-flop slot is reserved.
        nodes, start = {1: Node()}, 0
        while carry:
            nodes[start + LAST_SLOT] = Node({carry: "CARRY4"})
            control_sets = set()
            for bit in range(4):
                nets = (self._get_net(carry, f"{port}{bit}") for port in ("S", "DI"))
                luts = [self._drivers[net] for net in nets if net != NO_INDEX]
                nodes[start + 2 * bit] = self._make_lut_node(luts)
                if ff := self._find_sink(carry, f"O{bit}"):
                    register = self._make_ff_node(ff)
                    control_sets.add(register.control_set)
                    if len(control_sets) == 1:
                        nodes[start + 2 * bit + 1] = register
            carry, start = self._find_sink(carry, "CO3", CARRY, "CIN"), start + SLOTS
        return Group(CARRY_SLICE, start, nodes)

    def _find_partner(self, lut: str, unassigned: set[str]) -> list[str]:
        """Return the unassigned LUT, if any, that fits beside ``lut`` and shares most inputs."""
        inputs = self._get_input_nets(lut)
        nets = sorted(net for net in inputs if len(self._sinks[net]) <= MAX_LOCAL_FAN_OUT)
        nearby = (sink for net in nets for sink in self._sinks[net] if sink in unassigned)
        candidates = (other for other in nearby if self._can_share(lut, other))
        return sorted(candidates, key=lambda other: -len(inputs & self._get_input_nets(other)))[:1]

    def _can_share(self, *luts: str) -> bool:
        """Return whether the functions, and the flip-flops that they drive, fit one LUT site."""
        if len(self._get_input_nets(*luts)) > MAX_SHARED_INPUTS or any(
            lut in self._critical_luts for lut in luts
        ):
            return False
        controls = [
            self._make_ff_node(ff).control_set for lut in luts if (ff := self._find_sink(lut, "O6"))
        ]
        # The 5FF takes the slice output that the second function would otherwise use.
        return len(controls) < 2 or (
            controls[0] == controls[1] and any(map(self._has_single_sink, luts))
        )

    def _make_logic_group(self, luts: list[str]) -> Group:
        """Group one or two LUT functions with the flip-flops that they drive."""
        luts = sorted(
            luts, key=lambda lut: (not self._find_sink(lut, "O6"), self._has_single_sink(lut))
        )
        nodes = {0: self._make_lut_node(luts)}
        if flip_flops := [ff for lut in luts if (ff := self._find_sink(lut, "O6"))]:
            nodes[1] = self._make_ff_node(flip_flops[0])
            nodes[1].roles |= dict.fromkeys(flip_flops[1:], "5FF")
        return Group(SLICE, len(nodes), nodes)
