"""The properties of an FPGA family's logic and block RAM that the cost models depend on."""

import math
from dataclasses import dataclass

RAM_18K_SHAPES = ((1, 16384), (2, 8192), (4, 4096), (9, 2048), (18, 1024))


@dataclass(frozen=True, kw_only=True)
class Fabric:
    """The LUTs, flip-flops and block RAMs of a family, as its open toolchain uses them.

    Attributes:
        ram_shapes: The ``(width, depth)`` configurations of one block RAM.
        ram_cost: The cost that Yosys gives one block RAM, in multiplexer inputs.
        ram_read_ports: Read ports per block RAM. Further readers need a copy of the memory.
        max_dual_port_width: The widest shape that allows two read ports.
        bit_mask_width: The shape, if any, that has a write enable for each bit.
        needs_ram_bypass: Whether Yosys adds logic to read a word while it is written.
        unpaired_ff_fraction: Where a logic cell holds a flip-flop only behind its LUT, the
            fraction of possible pairs that take two cells. None where the two are independent.
        congested_ff_count: The flip-flop count beyond which the placer puts two behind one LUT.
        route_through_fraction: The fraction of the excess flip-flops that use a LUT as a wire.
    """

    lut_inputs: int
    ram_shapes: tuple[tuple[int, int], ...]
    ram_cost: int
    ram_read_ports: int = 2
    max_dual_port_width: int = 18
    bit_mask_width: int | None = None
    needs_ram_bypass: bool = False
    unpaired_ff_fraction: float | None = None
    congested_ff_count: float = math.inf
    route_through_fraction: float = 0
