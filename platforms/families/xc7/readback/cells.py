"""The circuit that a design's features configure: gates, registers and the routes between them.

A signal is named ``SITE/PART``. Site pins have upper-case names, and the parts inside a slice have
the lower-case names of Project X-Ray's timing files.
"""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np

from intesn.errors import MismatchError
from intesn.platforms.families.xc7.fasm import Features
from intesn.platforms.families.xc7.readback.device import Device, Site, SitePin
from intesn.platforms.families.xc7.readback.package_pins import (
    EQUIVALENT_FEATURES,
    INPUT_LOGIC,
    OUTPUT_LOGIC,
    PAD,
    get_sibling_site,
)
from intesn.platforms.families.xc7.readback.routes import Switches
from intesn.platforms.families.xc7.truth_tables import ALL_ONES, INPUT_TABLES, normalise_table

Signal = str | bool  # A boolean is a constant.
LOGIC_TILES = ("CLBLL_L", "CLBLL_R", "CLBLM_L", "CLBLM_R")
SITE_TILES = (*LOGIC_TILES, "BRAM_L", "BRAM_R", "PSS2")
PROCESSOR = "PS7_X0Y0"
IDENTITY, INVERTED, XOR = (
    INPUT_TABLES[0],
    INPUT_TABLES[0] ^ ALL_ONES,
    INPUT_TABLES[0] ^ INPUT_TABLES[1],
)
SELECT = (
    INPUT_TABLES[0] & ~INPUT_TABLES[2] | INPUT_TABLES[1] & INPUT_TABLES[2]
)  # inputs[1] if inputs[2] else inputs[0].
WIDE_MUXES = {
    "f7amux": ("b6lut", "a6lut", "AX"),
    "f7bmux": ("d6lut", "c6lut", "CX"),
    "f8mux": ("f7bmux", "f7amux", "BX"),
}


class Gate(NamedTuple):
    table: int
    inputs: tuple[Signal, ...]


class Register(NamedTuple):
    """A flip-flop, block RAM, processor or package pin, with its configuration ``features``."""

    kind: str
    inputs: dict[str, Signal]
    features: dict[str, int]


def get_site_name(signal: str) -> str:
    return signal.partition("/")[0]


def get_part_name(signal: str) -> str:
    return signal.partition("/")[2]


def _select_by_prefix(features: dict[str, int], prefix: str) -> dict[str, int]:
    return {name[len(prefix) :]: v for name, v in features.items() if name.startswith(prefix)}


def _map_mux_inputs(letter: str) -> dict[str, str]:
    """Map each multiplexer setting of the slice quarter ``letter`` to the part that it selects."""
    lower, bit = letter.lower(), "ABCD".index(letter)
    return {
        "O6": f"{lower}6lut",
        "O5": f"{lower}5lut",
        "IN_A": f"{lower}5lut",
        "IN_B": f"{letter}X",
        f"{letter}X": f"{letter}X",
        f"{letter}5Q": f"{lower}5ff",
        "XOR": f"carry4_o{bit}",
        "CY": f"carry4_co{bit}",
        "F7": "f7amux" if letter == "A" else "f7bmux",
        "F8": "f8mux",
    }


MUX_INPUTS = {letter: _map_mux_inputs(letter) for letter in "ABCD"}


class RoutedDesign:
    """Every register of a design, and the logic and routes in its fan-in.

    A signal that is neither a gate nor a link is a register output, is undriven, or comes from a
    part that is not decoded, such as a DSP.

    Args:
        unrouted: The intended driver of each input pin that has no route yet.

    Attributes:
        gates: The logic inside the slices. A statically configured multiplexer is a buffer.
        links: The output pin that is routed to each input pin.
        ties: The value of each used input pin that is constant.
        registers: The registers, keyed by flip-flop output or by site name.
        shorts: The pips that drive a node which another pip also drives.
    """

    def __init__(
        self, device: Device, features: Features, unrouted: Mapping[str, Signal] | None = None
    ) -> None:
        self.device, self._unrouted = device, unrouted or {}
        self.ties: dict[str, bool] = {}
        self.gates: dict[str, Gate] = {}
        self.links: dict[str, str] = {}
        self.registers: dict[str, Register] = {}
        self.sites: dict[str, Site] = {}
        self.site_features: dict[str, dict[str, int]] = {}
        self._features, self._switches = features, Switches(device, features)
        self.shorts = self._switches.shorts
        self._sources: dict[int, Signal] = {}
        self._pin_nodes: list[int] = []
        self._pending: list[Signal] = []
        self._loaded_tiles: set[int] = set()

        for name, site in device.pin_sites.items():
            if name.startswith(INPUT_LOGIC):
                self._sources[int(device.get_node(site.tile, site.pins["O"].wire))] = f"{name}/O"
        for tile in np.flatnonzero(np.isin(device.tile_kinds, SITE_TILES)).tolist():
            if device.tile_names[tile] in features or device.tile_kinds[tile] == "PSS2":
                self._load_tile(tile)
        for site in list(self.sites.values()):
            self._add_registers(site)
        for name in device.pin_sites:
            if name.startswith(PAD):
                self._add_pin(name)
        while self._pending:
            signal = self._pending.pop()
            if isinstance(signal, str) and signal not in self.gates and signal not in self.links:
                self._add_gate(signal)
        self.forest = self._switches.build_forest(np.array(self._pin_nodes, int))

    def get_pin(self, signal: str) -> SitePin:
        return self.sites[get_site_name(signal)].pins[get_part_name(signal)]

    def get_node(self, signal: str) -> int:
        """Return the routing node of a site pin."""
        return int(
            self.device.get_node(self.sites[get_site_name(signal)].tile, self.get_pin(signal).wire)
        )

    def sort_signals(self) -> list[str]:
        """Return the signals in topological order. Raises MismatchError for a logic loop."""
        sources = {s: [i for i in g.inputs if isinstance(i, str)] for s, g in self.gates.items()}
        sources |= {sink: [source] for sink, source in self.links.items()}
        try:
            return list(TopologicalSorter(sources).static_order())
        except CycleError as error:
            _, (first, *_) = error.args
            raise MismatchError(f"the bitstream has a loop of logic at {first}") from None

    def _get_site_features(self, site: Site) -> dict[str, int]:
        return _select_by_prefix(
            self._features.get(self.device.tile_names[site.tile], {}), site.feature_prefix
        )

    def _load_tile(self, tile: int) -> None:
        """Register the sites of a tile, and their output pins as signal sources."""
        self._loaded_tiles.add(tile)
        for site in self.device.get_sites(tile).values():
            if site.kind in ("SLICEL", "SLICEM", "RAMB18E1", "PS7"):
                self.sites[site.name] = site
                self.site_features[site.name] = self._get_site_features(site)
                nodes = self.device.wire_nodes[self.device.first_wire[tile] :]
                for name, pin in site.pins.items():
                    if pin.resistance is not None:
                        self._sources[int(nodes[pin.wire])] = f"{site.name}/{name}"

    def _get_source(self, root: int) -> Signal:
        """Return the signal that drives the root node of a route."""
        if root not in self._sources:
            tile, wire = self.device.get_node_location(root)
            if self.device.tile_kinds[tile] in LOGIC_TILES and tile not in self._loaded_tiles:
                self._load_tile(tile)  # A LUT with a constant zero output sets no bit.
            constants = {"VCC_WIRE": True, "GND_WIRE": False}
            unknown = f"{self.device.tile_names[tile]}/{wire}"
            self._sources.setdefault(root, constants.get(wire, unknown))
        return self._sources[root]

    def _get_driver(self, site: Site, pin: str) -> Signal:
        if (source := self._unrouted.get(f"{site.name}/{pin}")) is not None:
            return source
        node = self.device.get_node(site.tile, site.pins[pin].wire)
        return self._get_source(int(self._switches.root[node]))

    def _request_signal(self, site: Site, part: str) -> Signal:
        """Return the signal of a site's input pin or internal part, and queue it for decoding."""
        signal = f"{site.name}/{part}"
        if part not in site.pins:
            self._pending.append(signal)
        elif signal not in self.links:
            self._pin_nodes.append(self.get_node(signal))
            if isinstance(source := self._get_driver(site, part), bool):
                self.ties[signal] = source
                return source
            self.links[signal] = source
            self._pending.append(source)
        return signal

    def _get_mux_input(self, site: Site, multiplexer: str) -> str | None:
        features, choices = self.site_features[site.name], MUX_INPUTS[multiplexer[0]]
        return next((choices[c] for c in choices if f"{multiplexer}.{c}" in features), None)

    def _add_registers(self, site: Site) -> None:
        features = self.site_features[site.name]
        if site.kind == "PS7" or "IN_USE" in features:
            inputs = (name for name, pin in site.pins.items() if pin.resistance is None)
            signals = {name: self._request_signal(site, name) for name in inputs}
            self.registers[site.name] = Register(site.kind, signals, features)
        elif site.kind != "RAMB18E1":
            for name in (letter + kind for letter in "ABCD" for kind in ("FF", "5FF")):
                if data := self._get_mux_input(site, f"{name}MUX"):
                    signals = {
                        "D": self._request_signal(site, data),
                        "CLK": self._request_signal(site, "CLK"),
                        "CE": "CEUSEDMUX" not in features or self._request_signal(site, "CE"),
                        "SR": "SRUSEDMUX" in features and self._request_signal(site, "SR"),
                    }
                    shared = {f: 1 for f in ("FFSYNC", "LATCH", "CLKINV") if f in features}
                    ff_features = shared | _select_by_prefix(features, f"{name}.")
                    self.registers[f"{site.name}/{name.lower()}"] = Register(
                        "FF", signals, ff_features
                    )

    def _add_pin(self, pad: str) -> None:
        """Add a package pin as a register, unless it is unused and therefore has no features."""
        sites = {
            k: self.device.pin_sites[get_sibling_site(pad, k)]
            for k in (PAD, INPUT_LOGIC, OUTPUT_LOGIC)
        }
        features = {
            f"{prefix}.{EQUIVALENT_FEATURES.get(name, name)}": value
            for prefix, site in sites.items()
            for name, value in self._get_site_features(site).items()
        }
        if features:
            self.sites |= {site.name: site for site in sites.values()}
            drives = f"{OUTPUT_LOGIC}.OQUSED" in features
            inputs = {"D1": self._request_signal(sites[OUTPUT_LOGIC], "D1")} if drives else {}
            self.registers[pad] = Register(PAD, inputs, features)

    def _decode_lut(self, site: Site, part: str) -> Gate:
        """Decode a LUT. The 5LUT's truth table is the lower half of the 6LUT's."""
        letter, size = part[0].upper(), int(part[1])
        pins = [f"{letter}{number}" for number in range(1, size + 1)]
        features = self.site_features[site.name]
        drivers = ((pin, self._get_driver(site, pin)) for pin in pins)
        inputs = [driver if isinstance(driver, bool) else pin for pin, driver in drivers]
        table, live_pins = normalise_table(features.get(f"{letter}LUT.INIT", 0), inputs)
        if f"{letter}LUT.RAM" in features or f"{letter}LUT.SRL" in features:
            # A LUT RAM or shift register depends on its stored state and on every pin.
            pins_in_use = (
                self._request_signal(site, pin) for pin in inputs if isinstance(pin, str)
            )
            return Gate(IDENTITY, (f"{site.name}/memory", *pins_in_use))
        return Gate(table, tuple(self._request_signal(site, pin) for pin in live_pins))

    def _decode_carry(self, site: Site, part: str) -> Gate:
        bit, features = int(part[-1]), self.site_features[site.name]
        letter, lower = "ABCD"[bit], "abcd"[bit]
        carry: Signal
        if bit:
            carry = self._request_signal(site, f"carry4_co{bit - 1}")
        elif pin := next((pin for pin in ("CIN", "AX") if f"PRECYINIT.{pin}" in features), None):
            carry = self._request_signal(site, pin)
        else:
            carry = "PRECYINIT.C1" in features
        propagate = self._request_signal(site, f"{lower}6lut")
        if part == f"carry4_o{bit}":
            return Gate(XOR, (carry, propagate))
        generate = f"{lower}5lut" if f"CARRY4.{letter}CY0" in features else f"{letter}X"
        return Gate(SELECT, (self._request_signal(site, generate), carry, propagate))

    def _add_gate(self, signal: str) -> None:
        site, part = self.sites.get(get_site_name(signal)), get_part_name(signal)
        if not (site and site.kind.startswith("SLICE")):
            return
        if part.endswith("lut"):
            self.gates[signal] = self._decode_lut(site, part)
        elif part.startswith("carry4"):
            self.gates[signal] = self._decode_carry(site, part)
        elif part in WIDE_MUXES:
            self.gates[signal] = Gate(
                SELECT, tuple(self._request_signal(site, p) for p in WIDE_MUXES[part])
            )
        elif part in site.pins:
            lower = part[0].lower()
            direct = {"": f"{lower}6lut", "Q": f"{lower}ff", "OUT": "carry4_co3"}.get(part[1:])
            if inner := direct or self._get_mux_input(site, f"{part[0]}OUTMUX"):
                self.gates[signal] = Gate(IDENTITY, (self._request_signal(site, inner),))
