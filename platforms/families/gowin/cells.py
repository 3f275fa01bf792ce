"""Models of the Gowin cells, as Yosys's simulation and mapping libraries describe them."""

from functools import cache, partial

import numpy as np

from intesn.numeric import Integers
from intesn.sim.netlist import circuit as sim
from intesn.sim.netlist.cell import HIGH, LOW, Cell
from intesn.sim.netlist.circuit import AND, BUFFER, XOR, Circuit, mask_signal, select_input

ADD_OR_SUBTRACT = 2  # The only ALU_MODE that Yosys uses.
RAM_ADDRESS_BITS = 14
# By the letter in a flip-flop's type: the reset pin, the reset value, and is_asynchronous.
RESET_MODES = {
    "": ("RESET", 0, False),
    "R": ("RESET", 0, False),
    "S": ("SET", 1, False),
    "C": ("CLEAR", 0, True),
    "P": ("PRESET", 1, True),
}


def _add_flip_flop(circuit: Circuit, cell: Cell) -> None:
    """A flip-flop powers up at its reset value, whatever its INIT parameter says."""
    circuit.add_clock_pin(cell, "CLK")
    pin, reset_value, is_asynchronous = RESET_MODES[cell.type.removeprefix("DFF").rstrip("E")]
    circuit.add_register(
        cell.get_net("Q"),
        cell.get_net("D"),
        enable=cell.get_net("CE") if cell.type.endswith("E") else HIGH,
        reset=cell.get_net(pin),
        reset_value=reset_value,
        init=reset_value,
        asynchronous=is_asynchronous,
    )


def _compute_propagate(left: int, right: int, adds: int) -> int:
    return left ^ (right if adds else ~right)


def _add_alu(circuit: Circuit, cell: Cell) -> None:
    cell.require_supported(cell.get_int("ALU_MODE") == ADD_OR_SUBTRACT, "this ALU_MODE")
    left, right, adds, carry = map(cell.get_net, ["I0", "I1", "I3", "CIN"])
    propagate = circuit.add_gate(_compute_propagate, left, right, adds)
    circuit.add_gate(XOR, propagate, carry, output=cell.get_net("SUM"))
    circuit.add_gate(select_input, propagate, left, carry, output=cell.get_net("COUT"))


@cache
def _make_address_map(bit_count: int, width: int) -> Integers:
    return np.arange(bit_count).reshape(-1, width)


def _add_block_ram(circuit: Circuit, cell: Cell) -> None:
    """Model a single-port RAM, or a semi-dual-port RAM whose side A writes and side B reads."""
    is_dual, byte_bits = cell.type.startswith("SDP"), 9 if "X9" in cell.type else 8
    cell.get_choice("RESET_MODE", "SYNC")
    for parameter in "READ_MODE", "WRITE_MODE":
        cell.require_supported(not cell.get_int(parameter), f"a nonzero {parameter}")
    rows = [cell.get_bits(f"INIT_RAM_{row:02X}", 32 * byte_bits) for row in range(64)]
    memory = sim.Memory(cell.name, np.concatenate(rows))
    circuit.memories.append(memory)

    def connect_port(side: str, width_parameter: str) -> tuple[int, Integers, list[int], int]:
        """Return the width, the address map, the address nets and the enable of a port."""
        circuit.add_clock_pin(cell, f"CLK{side}")
        width = cell.get_int(width_parameter)
        cell.require_supported(0 < width <= 2 * byte_bits, f"a port {width} bits wide")
        address_map = _make_address_map(len(memory.contents), width)
        address_bits = (len(address_map) - 1).bit_length()
        address = cell.get_nets(f"AD{side}", RAM_ADDRESS_BITS)[-address_bits:]
        return width, address_map, address, cell.get_net(f"CE{side}")

    write_side, read_side = ("A", "B") if is_dual else ("", "")
    width, address_map, address, enable = connect_port(write_side, "BIT_WIDTH" + "_0" * is_dual)
    # The two lowest address pins of a two-byte port are its byte enables.
    byte_enables = cell.get_nets(f"AD{write_side}", 2) if width > byte_bits else [HIGH]
    write_port = sim.WritePort(
        side=0,
        enable=enable if is_dual else circuit.add_gate(AND, enable, cell.get_net("WRE")),
        address=address,
        address_map=address_map,
        data=cell.get_nets("DI", width),
        bit_enables=[byte_enables[bit // byte_bits] for bit in range(width)],
    )
    memory.writes.append(write_port)
    width, address_map, address, enable = connect_port(read_side, "BIT_WIDTH" + "_1" * is_dual)
    read_port = sim.ReadPort(
        side=is_dual,
        enable=circuit.add_gate(mask_signal, enable, LOW if is_dual else cell.get_net("WRE")),
        address=address,
        address_map=address_map,
        data=circuit.connect_outputs(cell.get_nets("DO", width)),
        reset=cell.get_net(f"RESET{read_side}"),
    )
    memory.reads.append(read_port)


def _add_constant(pin: str, value: int, circuit: Circuit, cell: Cell) -> None:
    circuit.add_lut(value, output=cell.get_net(pin))


MODELS: dict[str, sim.CellModel] = {
    **{
        f"LUT{size}": sim.make_lut_model("INIT", "F", " ".join(f"I{pin}" for pin in range(size)))
        for size in range(1, 5)
    },
    **{f"DFF{reset}{enable}": _add_flip_flop for reset in RESET_MODES for enable in ("", "E")},
    **dict.fromkeys(("SP", "SPX9", "SDPB", "SDPX9B"), _add_block_ram),
    "ALU": _add_alu,
    "IBUF": sim.make_gate_model(BUFFER, "O", "I"),
    "TBUF": sim.make_gate_model(mask_signal, "O", "I OEN"),
    "GND": partial(_add_constant, "G", 0),
    "VCC": partial(_add_constant, "V", 1),
}
CELLS = sim.CellLibrary(MODELS, allows_read_collisions=True)
