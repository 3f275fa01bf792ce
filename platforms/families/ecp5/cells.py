"""Models of the ECP5 cells, as Yosys's simulation and mapping libraries describe them."""

import numpy as np

from intesn.sim.netlist import circuit as sim
from intesn.sim.netlist.cell import HIGH, LOW, Cell
from intesn.sim.netlist.circuit import AND, BUFFER, XOR, Circuit, mask_signal, select_input

RAM_WIDTHS = (1, 2, 4, 9, 18, 36)


def _add_flip_flop(circuit: Circuit, cell: Cell) -> None:
    cell.get_choice("CLKMUX", "CLK")
    cell.get_choice("LSRMODE", "LSR")
    circuit.add_clock_pin(cell, "CLK")
    enable_mode = cell.get_choice("CEMUX", "1", "CE", "INV")
    enable = HIGH if enable_mode == "1" else cell.get_net("CE")
    reset_is_inverted = cell.get_choice("LSRMUX", "LSR", "INV") == "INV"
    reset_value = int(cell.get_choice("REGSET", "RESET", "SET") == "SET")
    circuit.add_register(
        cell.get_net("Q"),
        cell.get_net("DI"),
        enable=circuit.invert_if(enable_mode == "INV", enable),
        reset=circuit.invert_if(reset_is_inverted, cell.get_net("LSR")),
        reset_value=reset_value,
        init=reset_value,
        asynchronous=cell.get_choice("SRMODE", "LSR_OVER_CE", "ASYNC") == "ASYNC",
    )


def _add_carry_chain(circuit: Circuit, cell: Cell) -> None:
    carry = cell.get_net("CIN")
    for bit, carry_out in enumerate([LOW, cell.get_net("COUT")]):
        table, inputs = cell.get_int(f"INIT{bit}"), [cell.get_net(f"{pin}{bit}") for pin in "ABCD"]
        injects = cell.get_choice(f"INJECT1_{bit}", "YES", "NO") == "YES"
        propagate = circuit.add_lut(table, *inputs)
        generate = LOW if injects else circuit.add_lut(table, *inputs[:2])
        circuit.add_gate(XOR, propagate, LOW if injects else carry, output=cell.get_net(f"S{bit}"))
        carry = circuit.add_gate(select_input, propagate, generate, carry, output=carry_out)


def _add_block_ram(circuit: Circuit, cell: Cell) -> None:
    """A 36-bit port uses the data pins of both sides: side A only writes, and B only reads."""

    def get_bus(width: int, *prefixes: str) -> list[int]:
        return [cell.get_net(f"{prefix}{bit}") for prefix in prefixes for bit in range(width)]

    words = np.concatenate([cell.get_bits(f"INITVAL_{row:02X}", 320) for row in range(64)])
    memory = sim.Memory(cell.name, words.reshape(-1, 20)[:, :18].ravel())
    circuit.memories.append(memory)
    widths = [cell.get_int(f"DATA_WIDTH_{letter}", 18) for letter in "AB"]
    for side, (letter, width) in enumerate(zip("AB", widths, strict=True)):
        enable, write, reset = (cell.get_net(f"{pin}{letter}") for pin in ("CE", "WE", "RST"))
        if enable == LOW:
            continue
        cell.require_supported(width in RAM_WIDTHS, f"a port {width} bits wide")
        cell.require_supported(get_bus(3, f"CS{letter}") == [LOW] * 3, "chip selects")
        if reset != LOW:
            cell.get_choice("RESETMODE", "SYNC")
        cell.get_choice(f"CSDECODE_{letter}", "0b000")
        cell.get_choice(f"REGMODE_{letter}", "NOREG")
        cell.get_choice(f"CLK{letter}MUX", f"CLK{letter}")
        mode = cell.get_choice(f"WRITEMODE_{letter}", "NORMAL", "WRITETHROUGH", "READBEFOREWRITE")
        circuit.add_clock_pin(cell, f"CLK{letter}")
        # The address pins that a wide port does not need are its byte enables.
        address_pins = get_bus(14, f"AD{letter}")
        data_in, data_out = (
            get_bus(18, f"{pin}A", f"{pin}B") if width == 36 else get_bus(width, pin + letter)
            for pin in ("DI", "DO")
        )
        if letter == "A" or 36 not in widths:
            write_port = sim.WritePort(
                side=side,
                enable=circuit.add_gate(mask_signal, circuit.add_gate(AND, enable, write), reset),
                address=address_pins[RAM_WIDTHS.index(width) :],
                address_map=sim.make_18k_address_map(width),
                data=data_in,
                bit_enables=[address_pins[bit // 9] if width > 9 else HIGH for bit in range(width)],
                read_first=mode == "READBEFOREWRITE",
            )
            memory.writes.append(write_port)
        if letter == "B" or 36 not in widths:
            read_port = sim.ReadPort(
                side=side,
                enable=circuit.add_gate(mask_signal, enable, write if mode == "NORMAL" else LOW),
                address=address_pins[RAM_WIDTHS.index(width) :],
                address_map=sim.make_18k_address_map(width),
                data=circuit.connect_outputs(data_out),
                reset=reset,
            )
            memory.reads.append(read_port)


def _add_pad(circuit: Circuit, cell: Cell) -> None:
    if cell.get_choice("DIR", "INPUT", "OUTPUT") == "INPUT":
        circuit.add_gate(BUFFER, cell.get_net("B"), output=cell.get_net("O"))
    else:
        circuit.add_gate(mask_signal, *map(cell.get_net, "IT"), output=cell.get_net("B"))


def _skip_global_reset(circuit: Circuit, cell: Cell) -> None:
    """The global reset only puts the flip-flops in their power-up state."""


MODELS: dict[str, sim.CellModel] = {
    "LUT4": sim.make_lut_model("INIT", "Z", "A B C D"),
    "PFUMX": sim.make_gate_model(select_input, "Z", "C0 BLUT ALUT"),
    "L6MUX21": sim.make_gate_model(select_input, "Z", "SD D0 D1"),
    "CCU2C": _add_carry_chain,
    "TRELLIS_FF": _add_flip_flop,
    "TRELLIS_IO": _add_pad,
    "SGSR": _skip_global_reset,
    "DP16KD": _add_block_ram,
}
CELLS = sim.CellLibrary(MODELS, allows_read_collisions=True)
