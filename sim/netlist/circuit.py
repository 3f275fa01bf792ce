"""The elements from which each family builds its cell models: gates, registers and memories."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from intesn.numeric import Integers
from intesn.sim.netlist.cell import HIGH, LOW, Cell

Logic = Callable[..., int]
BUFFER, NOT, AND, XOR = operator.pos, operator.invert, operator.and_, operator.xor


class Gate(NamedTuple):
    """Bit ``k`` of ``table`` is the output when the inputs, least significant first, equal k."""

    table: int
    inputs: Sequence[int]
    output: int


@dataclass(frozen=True, kw_only=True)
class MemoryPort:
    """A port on ``side`` 0 or 1 of a memory. It accesses the bits at ``address_map[address]``."""

    side: int
    enable: int
    address: Sequence[int]
    address_map: Integers
    data: Sequence[int]


@dataclass(frozen=True, kw_only=True)
class WritePort(MemoryPort):
    """With ``read_first``, a read of the same bit in the same cycle returns the old value.

    Otherwise the read returns the new value on this side, and is a collision on the other side.
    """

    bit_enables: Sequence[int]
    read_first: bool = False


@dataclass(frozen=True, kw_only=True)
class ReadPort(MemoryPort):
    reset: int = LOW
    reset_value: int = 0


@dataclass(frozen=True)
class Memory:
    name: str
    contents: Integers
    writes: list[WritePort] = field(default_factory=list)
    reads: list[ReadPort] = field(default_factory=list)


@cache
def compute_truth_table(logic: Logic, input_count: int) -> int:
    rows = ([row >> bit & 1 for bit in range(input_count)] for row in range(1 << input_count))
    return sum((logic(*values) & 1) << row for row, values in enumerate(rows))


@cache
def make_18k_address_map(width: int) -> Integers:
    """Map a port onto 2,048 nine-bit bytes. A port narrower than a byte skips the parity bits."""
    indices = np.arange(2048 * 9).reshape(-1, 9)
    return (indices if width >= 9 else indices[:, :8]).reshape(-1, width)


def select_input(selector: int, if_low: int, if_high: int) -> int:
    return if_high if selector else if_low


def mask_signal(signal: int, *inhibits: int) -> int:
    return signal and not any(inhibits)


def _compute_next_state(q: int, d: int, enable: int, reset: int, reset_value: int) -> int:
    return reset_value if reset else d if enable else q


class Circuit:
    """The elements that the cell models add. All state changes on the rising edge of one clock."""

    def __init__(self, net_count: int) -> None:
        self.net_count = net_count
        self.gates: list[Gate] = []
        self.registers: list[Gate] = []
        self.memories: list[Memory] = []
        self.initially_high_nets = [HIGH]
        self.cells_by_clock: dict[int, Cell] = {}
        self.pins: dict[str, list[int]] = {}
        self.lut_outputs: list[int] = []

    def create_net(self) -> int:
        self.net_count += 1
        return self.net_count - 1

    def add_lut(self, table: int, *inputs: int, output: int = LOW) -> int:
        """Add a gate and return its output, which is a new net unless ``output`` is given."""
        output = output or self.create_net()
        self.gates.append(Gate(table % (1 << (1 << len(inputs))), inputs, output))
        return output

    def add_gate(self, logic: Logic, *inputs: int, output: int = LOW) -> int:
        return self.add_lut(compute_truth_table(logic, len(inputs)), *inputs, output=output)

    def invert_if(self, condition: object, net: int) -> int:
        return self.add_gate(NOT, net) if condition else net

    def add_register(
        self,
        q: int,
        d: int,
        *,
        enable: int = HIGH,
        reset: int = LOW,
        reset_value: int = 0,
        init: int = 0,
        asynchronous: bool = False,
    ) -> None:
        """``reset`` overrides ``enable``. An asynchronous reset also acts before the clock edge."""
        state = self.create_net() if asynchronous or not q else q
        if asynchronous:
            self.add_gate(select_input, reset, state, reset_value, output=q)
        inputs = state, d, enable, reset, reset_value
        self.registers.append(Gate(compute_truth_table(_compute_next_state, 5), inputs, state))
        self.set_initial_value([state], init)

    def set_initial_value(self, nets: Sequence[int], value: int) -> None:
        self.initially_high_nets += [net for bit, net in enumerate(nets) if value >> bit & 1]

    def connect_outputs(self, nets: Sequence[int]) -> list[int]:
        """Return ``nets`` with a new net for each unconnected bit."""
        return [net or self.create_net() for net in nets]

    def add_clock_pin(self, cell: Cell, pin: str) -> None:
        self.cells_by_clock[cell.get_net(pin)] = cell


CellModel = Callable[[Circuit, Cell], None]


@dataclass(frozen=True)
class CellLibrary:
    """A family's cell models by cell type. They are pickled, so none may be a lambda.

    Attributes:
        allows_read_collisions: Whether Yosys lets a read collide with a write, and takes the
            value from bypass logic. A collision then fails the check only if its value is used.
    """

    models: Mapping[str, CellModel]
    allows_read_collisions: bool


def _add_gate_cell(logic: Logic, output: str, inputs: str, circuit: Circuit, cell: Cell) -> None:
    circuit.add_gate(logic, *map(cell.get_net, inputs.split()), output=cell.get_net(output))


def _add_lut_cell(parameter: str, output: str, inputs: str, circuit: Circuit, cell: Cell) -> None:
    table, nets = cell.get_int(parameter), map(cell.get_net, inputs.split())
    circuit.lut_outputs.append(circuit.add_lut(table, *nets, output=cell.get_net(output)))


def make_gate_model(logic: Logic, output: str, inputs: str) -> CellModel:
    """Model a cell that is one gate. ``inputs`` holds pin names, separated by spaces."""
    return partial(_add_gate_cell, logic, output, inputs)


def make_lut_model(parameter: str, output: str, inputs: str) -> CellModel:
    """Model a LUT whose truth table is in ``parameter``."""
    return partial(_add_lut_cell, parameter, output, inputs)
