"""A flat netlist in Yosys's JSON, as synthesis writes it and as nextpnr writes it back."""

import json
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any

from intesn.errors import BuildError

CORE_MODULES = ("encoder", "reservoir", "readout", "decision")
BUS_MODULE = "bus"
MODULES = (*CORE_MODULES, BUS_MODULE)
BEL = "NEXTPNR_BEL"  # The attribute that holds a placed cell's location.
MAX_NAME_DISTANCE = 8  # In cells.

Cell = dict[str, Any]


def read_json(path: Path) -> Any:
    """Read a tool's output. On a full disk, a tool may truncate it and still report success."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise BuildError(f"a tool left {path} unreadable ({error}). Is the disk full?") from None


def iter_pins(cell: Cell, direction: str) -> Iterator[tuple[str, int, int]]:
    """Yield the port, the bit index and the net of each pin that is not tied to a constant."""
    for port, bits in cell["connections"].items():
        if cell["port_directions"][port] == direction:
            yield from ((port, bit, net) for bit, net in enumerate(bits) if isinstance(net, int))


def _find_declared_module(name: str, cell: Cell) -> str | None:
    tags = cell["attributes"].get("src", "").split("|") + name.split(".")[:-1]
    return next((module for module in MODULES if module in tags), None)


class Netlist:
    def __init__(self, path: Path) -> None:
        self._document = read_json(path)
        modules = self._document["modules"].values()
        self._top = next(module for module in modules if "top" in module["attributes"])
        self.cells: dict[str, Cell] = self._top["cells"]

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(self._document), encoding="utf-8")

    def get_ports_by_net(self) -> dict[int, str]:
        return {
            net: f"{name}[{index}]" if len(port["bits"]) > 1 else name
            for name, port in self._top["ports"].items()
            for index, net in enumerate(port["bits"])
        }

    def get_drivers_by_net(self) -> dict[int, str]:
        cells = self.cells.items()
        return {net: name for name, cell in cells for _, _, net in iter_pins(cell, "output")}

    @cached_property
    def _net_names(self) -> dict[int, str]:
        """The alias of each net that is most likely to be its declared name."""
        aliases = [
            (("$" in name, "__" in name, name.count("."), name), net, index, len(wire["bits"]))
            for name, wire in self._top.get("netnames", {}).items()
            if not any(part.startswith("$") for part in name.split("."))
            for index, net in enumerate(wire["bits"])
        ]
        return {
            net: f"{rank[-1]}[{index}]" if width > 1 else rank[-1]
            for rank, net, index, width in sorted(aliases, key=itemgetter(0), reverse=True)
        }

    def find_signal_name(self, cell_name: str) -> str:
        """Return the source name of the signal that a cell drives, since mapping renames cells.

        An unnamed signal is described by the nearest named signal downstream.
        """
        if not cell_name.startswith("$"):
            return cell_name
        frontier, prefix = [self.cells[cell_name]], ""
        for _ in range(MAX_NAME_DISTANCE):
            nets = {net for cell in frontier for _, _, net in iter_pins(cell, "output")}
            if names := [self._net_names[net] for net in nets if net in self._net_names]:
                return prefix + min(names)
            frontier = [
                cell
                for cell in self.cells.values()
                if any(net in nets for _, _, net in iter_pins(cell, "input"))
            ]
            prefix = "before "
        return cell_name

    def get_modules_by_cell(self) -> dict[str, str]:
        """Attribute each cell to one of ``MODULES``.

        Registers and memories keep their module through synthesis. Logic is mapped across modules,
        so it is attributed to the nearest register or memory that it feeds.
        """
        declared = ((name, _find_declared_module(name, cell)) for name, cell in self.cells.items())
        modules = {name: module for name, module in declared if module}
        drivers, queue = self.get_drivers_by_net(), deque(modules)
        while queue:
            sink = queue.popleft()
            for _, _, net in iter_pins(self.cells[sink], "input"):
                if net in drivers and drivers[net] not in modules:
                    modules[drivers[net]] = modules[sink]
                    queue.append(drivers[net])
        return {name: modules.get(name, BUS_MODULE) for name in self.cells}
