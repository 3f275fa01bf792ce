"""Models of the iCE40 cells, as Yosys's simulation and mapping libraries describe them."""

from functools import cache

import numpy as np

from intesn.numeric import Integers
from intesn.sim.netlist import circuit as sim
from intesn.sim.netlist.cell import HIGH, LOW, Cell
from intesn.sim.netlist.circuit import AND, BUFFER, NOT, Circuit

_ALWAYS_DRIVEN, _TRISTATE = 0b0110, 0b1010  # Output modes in PIN_TYPE.


def _add_pad(circuit: Circuit, cell: Cell) -> None:
    output_mode, input_mode = divmod(cell.get_int("PIN_TYPE"), 4)
    is_combinational = input_mode == 1 and output_mode in (0, _ALWAYS_DRIVEN, _TRISTATE)
    cell.require_supported(is_combinational, "a pad with a register")
    pad = cell.get_net("PACKAGE_PIN")
    if output_mode:
        enable = cell.get_net("OUTPUT_ENABLE") if output_mode == _TRISTATE else HIGH
        circuit.add_gate(AND, cell.get_net("D_OUT_0"), enable, output=pad)
    for pin in "D_IN_0", "GLOBAL_BUFFER_OUTPUT":
        circuit.add_gate(BUFFER, pad, output=cell.get_net(pin))


def _add_pll(circuit: Circuit, cell: Cell) -> None:
    """The simulator counts time in cycles, so the PLL only forwards the clock."""
    circuit.add_gate(BUFFER, cell.get_net("PACKAGEPIN"), output=cell.get_net("PLLOUTGLOBAL"))
    circuit.add_gate(BUFFER, cell.get_net("RESETB"), output=cell.get_net("LOCK"))


def _add_flip_flop(circuit: Circuit, cell: Cell) -> None:
    circuit.add_clock_pin(cell, "C")
    suffix = cell.type.removeprefix("SB_DFF")
    enable = cell.get_net("E") if "E" in suffix else HIGH
    reset_mode = suffix.removeprefix("E")
    reset = cell.get_net(reset_mode[-1:])
    circuit.add_register(
        cell.get_net("Q"),
        cell.get_net("D"),
        enable=enable,
        # A synchronous reset acts only while the flip-flop is enabled.
        reset=circuit.add_gate(AND, reset, enable) if len(reset_mode) == 2 else reset,
        reset_value=int(reset_mode.endswith("S")),
        asynchronous=len(reset_mode) == 1,
    )


def _compute_carry(*inputs: int) -> int:
    return sum(inputs) >> 1


@cache
def _make_address_map(mode: int) -> Integers:
    """The low eight address bits select a 16-bit row, and the others a bit in each group of it."""
    return np.arange(4096).reshape(256, -1, 1 << mode).transpose(2, 0, 1).reshape(256 << mode, -1)


def _add_block_ram(circuit: Circuit, cell: Cell) -> None:
    def get_data_nets(pin: str, mode: int) -> list[int]:
        return cell.get_nets(pin, 16)[(0, 0, 1, 3)[mode] :: 1 << mode]

    contents = np.concatenate([cell.get_bits(f"INIT_{row:X}", 256) for row in range(16)])
    memory = sim.Memory(cell.name, contents)
    circuit.memories.append(memory)
    if cell.get_net("WCLKE") != LOW:
        circuit.add_clock_pin(cell, "WCLK")
        mode = cell.get_int("WRITE_MODE")
        masks = cell.get_nets("MASK", 16) if mode == 0 else [LOW] * (16 >> mode)
        write_port = sim.WritePort(
            side=0,
            enable=circuit.add_gate(AND, cell.get_net("WCLKE"), cell.get_net("WE")),
            address=cell.get_nets("WADDR", 8 + mode),
            address_map=_make_address_map(mode),
            data=get_data_nets("WDATA", mode),
            bit_enables=[circuit.add_gate(NOT, mask) for mask in masks],
        )
        memory.writes.append(write_port)
    circuit.add_clock_pin(cell, "RCLK")
    mode = cell.get_int("READ_MODE")
    read_port = sim.ReadPort(
        side=1,
        enable=circuit.add_gate(AND, cell.get_net("RCLKE"), cell.get_net("RE")),
        address=cell.get_nets("RADDR", 8 + mode),
        address_map=_make_address_map(mode),
        data=circuit.connect_outputs(get_data_nets("RDATA", mode)),
    )
    memory.reads.append(read_port)


MODELS: dict[str, sim.CellModel] = {
    "SB_LUT4": sim.make_lut_model("LUT_INIT", "O", "I0 I1 I2 I3"),
    "SB_CARRY": sim.make_gate_model(_compute_carry, "CO", "I0 I1 CI"),
    "SB_IO": _add_pad,
    "SB_GB_IO": _add_pad,
    "SB_PLL40_PAD": _add_pll,
    "SB_RAM40_4K": _add_block_ram,
    **{f"SB_DFF{reset}": _add_flip_flop for reset in ("", "SR", "SS", "R", "S")},
    **{f"SB_DFFE{reset}": _add_flip_flop for reset in ("", "SR", "SS", "R", "S")},
}
CELLS = sim.CellLibrary(MODELS, allows_read_collisions=True)
