"""Compiling a ``Circuit`` into the kernel's arrays."""

from graphlib import CycleError, TopologicalSorter

import numpy as np

from intesn.errors import BuildError
from intesn.numeric import Integers
from intesn.sim.netlist.cell import HIGH, LOW
from intesn.sim.netlist.circuit import Circuit, Gate, ReadPort, WritePort
from intesn.sim.netlist.kernel import BLOCK_SIZE, LAST_ACCESS, READ_FIRST, Machine

MAX_INPUTS = 6


def _sort_topologically(gates: list[Gate]) -> list[Gate]:
    drivers = {gate.output: gate for gate in gates}
    order = TopologicalSorter({gate.output: gate.inputs for gate in gates}).static_order()
    try:
        return [drivers[net] for net in order if net in drivers]
    except CycleError as error:
        raise BuildError("the netlist has a combinational loop") from error


def _pad_to_blocks(gates: list[Gate]) -> list[Gate]:
    return gates + [Gate(0, (), LOW)] * (-len(gates) % BLOCK_SIZE)


class _PortTables:
    """The rows of ``Machine.writes`` and ``Machine.reads``, and the lists that they point into."""

    def __init__(self, circuit: Circuit) -> None:
        self.pins: list[int] = []
        self.address_maps: list[int] = []
        self._map_offsets: dict[int, int] = {}
        self.writes: list[list[int]] = []
        self.reads: list[list[int]] = []
        contents_offset = 0
        for index, memory in enumerate(circuit.memories):
            self.writes += [self._add_port(port, contents_offset, index) for port in memory.writes]
            self.reads += [self._add_port(port, contents_offset, index) for port in memory.reads]
            contents_offset += len(memory.contents)

    def _add_port(self, port: ReadPort | WritePort, contents_offset: int, memory: int) -> list[int]:
        width = len(port.data)
        if isinstance(port, WritePort):
            reset, read_first, extra = LOW, port.read_first, port.bit_enables
        else:
            reset, read_first = port.reset, False
            extra = [port.reset_value >> bit & 1 for bit in range(width)]
        address_offset, data_offset = len(self.pins), len(self.pins) + len(port.address)
        self.pins += [*port.address, *port.data, *extra]
        if id(port.address_map) not in self._map_offsets:
            self._map_offsets[id(port.address_map)] = len(self.address_maps)
            self.address_maps += port.address_map.ravel().tolist()
        pin_columns = [address_offset, len(port.address), data_offset, data_offset + width, width]
        memory_columns = [self._map_offsets[id(port.address_map)], contents_offset, memory]
        return [port.enable, reset, *pin_columns, *memory_columns, port.side, read_first]


def compile_circuit(circuit: Circuit) -> Machine:
    """Return the circuit in its power-up state, with every block dirty."""
    logic = _pad_to_blocks(_sort_topologically(circuit.gates))
    gates = logic + _pad_to_blocks(circuit.registers)
    inputs = np.array([[*gate.inputs, *[LOW] * MAX_INPUTS][:MAX_INPUTS] for gate in gates])
    values = np.zeros(circuit.net_count, np.uint8)
    values[circuit.initially_high_nets] = 1
    load_gates, load_pins = np.nonzero(inputs > HIGH)
    nets: Integers = inputs[load_gates, load_pins]
    load_offsets = np.searchsorted(np.sort(nets), np.arange(circuit.net_count + 1))
    ports = _PortTables(circuit)
    contents = np.concatenate([np.empty(0, np.uint8), *(ram.contents for ram in circuit.memories)])
    return Machine(
        logic_block_count=len(logic) // BLOCK_SIZE,
        tables=np.array([gate.table for gate in gates], np.uint64),
        rows=np.packbits(values[inputs], axis=1, bitorder="little").ravel(),
        outputs=np.array([gate.output for gate in gates], np.uint32),
        dirty_blocks=np.ones(len(gates) // BLOCK_SIZE, np.uint8),
        values=values,
        toggles=np.zeros(circuit.net_count, np.uint32),
        load_offsets=load_offsets.astype(np.uint32),
        loads=(load_gates << 6 | 1 << load_pins)[np.argsort(nets, kind="stable")].astype(np.uint32),
        pending_nets=np.zeros(circuit.net_count, np.uint32),
        writes=np.array(ports.writes, np.int64).reshape(-1, READ_FIRST + 1),
        reads=np.array(ports.reads, np.int64).reshape(-1, READ_FIRST + 1),
        pins=np.array(ports.pins, np.uint32),
        address_maps=np.array(ports.address_maps, np.uint16),
        contents=contents,
        last_writes=np.zeros(len(contents), np.int64),
        events=np.zeros((len(circuit.memories), LAST_ACCESS + 2), np.int64),
    )
