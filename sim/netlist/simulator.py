"""A cycle-accurate, two-valued simulator of a synthesised netlist."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from intesn.errors import BuildError
from intesn.numeric import Integers
from intesn.sim.netlist import kernel
from intesn.sim.netlist.cell import HIGH, Cell, as_nets
from intesn.sim.netlist.circuit import BUFFER, CellLibrary, Circuit, compute_truth_table
from intesn.sim.netlist.layout import compile_circuit


def _assemble_circuit(top: dict[str, Any], library: CellLibrary) -> Circuit:
    cells = [
        Cell(name, cell["type"], cell["parameters"], cell["connections"])
        for name, cell in top["cells"].items()
        if cell["type"] != "$scopeinfo"
    ]
    wires = [wire["bits"] for wire in top["netnames"].values()]
    wires += [bits for cell in cells for bits in cell.connections.values()]
    circuit = Circuit(1 + max(max(as_nets(bits), default=HIGH) for bits in wires))
    circuit.pins |= {name: as_nets(port["bits"]) for name, port in top["ports"].items()}
    for cell in cells:
        cell.require_supported(cell.type in library.models, cell.type)
        library.models[cell.type](circuit, cell)
    return circuit


def _require_one_clock(circuit: Circuit) -> None:
    drivers = {gate.output: gate for gate in circuit.gates}
    undriven_pins = {net for nets in circuit.pins.values() for net in nets if net > HIGH}
    undriven_pins -= drivers.keys()
    sources = set()
    for net, cell in circuit.cells_by_clock.items():
        while net in drivers and drivers[net].table == compute_truth_table(BUFFER, 1):
            net = drivers[net].inputs[0]
        sources.add(net)
        cell.require_supported(net in undriven_pins, "a clock that does not come from a pin")
        cell.require_supported(len(sources) == 1, "a second clock")


class Simulator:
    """The ``Pins`` of a netlist: its ports, and the pins of its processor cell if it has one.

    An unconnected pin reads as zero and ignores writes.
    """

    def __init__(self, top: dict[str, Any], cells: CellLibrary) -> None:
        self.cells, self.circuit = cells, _assemble_circuit(top, cells)
        if not self.circuit.registers and not self.circuit.memories:
            raise BuildError("the netlist holds no register and no memory")
        self.machine = compile_circuit(self.circuit)
        _require_one_clock(self.circuit)
        self.cycle_count = 0
        self._values = self.machine.values.data
        self._input_values: dict[str, int] = {}
        self._pending_nets: set[int] = set()
        self._callbacks: list[tuple[int, Callable[[], None]]] = []
        self._callback_nets = np.empty(0, np.uint32)
        self._advance_state(clock_edge=False)

    def set(self, name: str, value: int) -> None:
        if changed := value ^ self._input_values.get(name, 0):
            self._input_values[name] = value
            nets = enumerate(self.circuit.pins.get(name, ()))
            self._pending_nets ^= {net for bit, net in nets if changed >> bit & 1 and net > HIGH}

    def get(self, name: str) -> int:
        if self._pending_nets:
            self._advance_state(clock_edge=False)
        value = 0
        for net in reversed(self.circuit.pins.get(name, ())):
            value += value + self._values[net]
        return value

    def tick(self) -> None:
        self._advance_state(clock_edge=True)
        self._finish_cycles(1)

    def run_until_toggle(self, max_cycles: int, nets: Integers) -> None:
        """Run for ``max_cycles``, or until one of ``nets`` toggles or a callback is due."""
        start = self.machine, self._flush_pending_nets(), self.cycle_count + 1
        self._finish_cycles(kernel.advance_until(*start, max_cycles, nets, self._callback_nets))

    def force_registers(self, nets: Sequence[int], value: int) -> None:
        """Load ``value`` into the registers that drive ``nets``."""
        bits = enumerate(nets)
        self._pending_nets ^= {net for bit, net in bits if self._values[net] != value >> bit & 1}

    def add_edge_callback(self, net: int, callback: Callable[[], None]) -> None:
        """Call ``callback`` after each clock edge that leaves ``net`` high."""
        self._callbacks.append((net, callback))
        self._callback_nets = np.append(self._callback_nets, np.uint32(net))

    def find_collisions(self, event: int) -> list[str]:
        """Name the memories that have had a ``READ_COLLISION`` or ``WRITE_COLLISION`` event."""
        indices = np.flatnonzero(self.machine.events[:, event])
        return [self.circuit.memories[index].name for index in indices]

    def _finish_cycles(self, count: int) -> None:
        self.cycle_count += count
        for net, callback in self._callbacks:
            if self._values[net]:
                callback()

    def _flush_pending_nets(self) -> int:
        """Pass the nets that must toggle to the kernel, and return their count."""
        if count := len(self._pending_nets):
            self.machine.pending_nets[:count] = list(self._pending_nets)
            self._pending_nets.clear()
        return count

    def _advance_state(self, *, clock_edge: bool) -> None:
        pending_count = self._flush_pending_nets()
        kernel.advance_state(self.machine, pending_count, self.cycle_count + 1, clock_edge)
