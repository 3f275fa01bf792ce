"""The primitives of the cost models, which estimate a circuit's size without synthesis.

Block RAMs follow exactly from the structure. Logic is counted in six-input LUTs, at one per adder
bit and a third of one per multiplexer input. The other coefficients are fitted to Yosys's results.
"""

from dataclasses import dataclass
from typing import NamedTuple

from intesn.hardware.fabric import Fabric
from intesn.numeric import Integers, ceil_div, count_index_bits
from intesn.rtl.common.rom import MAX_LOGIC_ROM_DEPTH, count_stored_bits

MUX_INPUTS_PER_LUT = 3
# The four-input LUTs that replace one six-input LUT, in a multiplexer and in a compressor tree.
MUX_LUT4_FACTOR, COMPRESSOR_LUT4_FACTOR = 2.2, 1.9
RAM_BYTE_BITS = 9  # A block RAM has one write enable per byte.
# A bit of a logic ROM takes one LUT6 per 32 rows, up to 1, as shallow columns share LUTs.
ROM_ROWS_PER_LUT6, ROM_ROWS_PER_LUT4, MIN_ROM_LUT4_FACTOR, ROM_FFS_PER_BIT = 32, 10, 2, 1.1


class LogicCost:
    """A linear model of one piece of logic.

    Each keyword names a size, and gives the ``(LUTs, flip-flops)`` per unit of it; the size of
    ``fixed`` is 1. On a fabric of four-input LUTs, each LUT counts ``lut4_factor`` times.
    """

    def __init__(self, *, lut4_factor: float = 1, **coefficients: tuple[float, float]) -> None:
        self.lut4_factor, self.coefficients = lut4_factor, coefficients


RAM_BYPASS = LogicCost(fixed=(0, 2), width=(1, 2), address_bits=(1, 1))
QUEUE_BIT = LogicCost(fixed=(0.4, 3), extra_entries=(1 / 3, 1), lut4_factor=MUX_LUT4_FACTOR)
ACCUMULATOR = LogicCost(score_bits=(1, 2), lut4_factor=2)


@dataclass
class ResourceCounter:
    """Accumulates the LUTs, flip-flops and block RAMs of one part of a design on ``fabric``."""

    fabric: Fabric
    lut: float = 0
    ff: float = 0
    bram18: int = 0

    def add_cells(self, luts: float, ffs: float, lut4_factor: float = 1) -> None:
        """Add six-input LUTs and the flip-flops that they drive."""
        if self.fabric.lut_inputs < 6:
            luts *= lut4_factor
        if (unpaired_fraction := self.fabric.unpaired_ff_fraction) is not None:
            luts = max(luts, ffs) + unpaired_fraction * min(luts, ffs)
        self.lut += luts
        self.ff += ffs

    def add_logic(self, model: LogicCost, count: float = 1, **sizes: float) -> None:
        """Add ``count`` instances of ``model``, with the given value for each of its sizes."""
        sizes["fixed"] = 1
        luts = sum(lut * sizes[name] for name, (lut, _) in model.coefficients.items())
        ffs = sum(ff * sizes[name] for name, (_, ff) in model.coefficients.items())
        self.add_cells(luts * count, ffs * count, model.lut4_factor)

    def add_registers(self, bits: float) -> None:
        self.add_cells(0, bits)

    def add_mux(self, input_count: float, bits: float, ffs_per_bit: float = 0) -> None:
        luts_per_bit = max(input_count - 1, 0) / MUX_INPUTS_PER_LUT
        self.add_cells(luts_per_bit * bits, ffs_per_bit * bits, MUX_LUT4_FACTOR)

    def add_queue(self, width: int, depth: int) -> None:
        self.add_logic(QUEUE_BIT, width, extra_entries=depth - 2)

    def add_ram(
        self, width: int, depth: int, *, readers: int = 1, rom: bool = False, bypass: bool = False
    ) -> None:
        """Add block RAM as Yosys maps it: cut into pages, which are packed in whole bytes.

        With ``bypass``, a word may be read in the cycle that writes it.
        """
        fabric = self.fabric

        def map_to_shape(shape_width: int, shape_depth: int) -> tuple[int, int]:
            pages = ceil_div(depth, shape_depth)
            packs_bits = rom or shape_width == fabric.bit_mask_width
            byte_bits = 1 if packs_bits else min(shape_width, RAM_BYTE_BITS)
            blocks = ceil_div(pages * ceil_div(width, byte_bits) * byte_bits, shape_width)
            write_decoders = pages if pages > 1 and not rom else 0
            return blocks, (pages - 1) * width * readers + write_decoders

        mappings = [
            map_to_shape(*shape)
            for shape in fabric.ram_shapes
            if shape[0] <= fabric.max_dual_port_width or readers == 1
        ]
        blocks, mux_inputs = min(mappings, key=lambda pair: fabric.ram_cost * pair[0] + pair[1])
        self.bram18 += blocks * ceil_div(readers, fabric.ram_read_ports)
        self.add_mux(mux_inputs + 1, 1)
        if bypass and fabric.needs_ram_bypass:
            self.add_logic(RAM_BYPASS, width=width, address_bits=count_index_bits(depth))

    def add_table(self, table: Integers) -> None:
        self.add_rom(count_stored_bits(table), len(table))

    def add_rom(self, width: int, depth: int) -> None:
        if width and depth > MAX_LOGIC_ROM_DEPTH:
            self.add_ram(width, depth, rom=True)
            self.add_registers(width)
        else:
            luts = min(depth / ROM_ROWS_PER_LUT6, 1) * width
            lut4_factor = max(depth / ROM_ROWS_PER_LUT4, MIN_ROM_LUT4_FACTOR)
            self.add_cells(luts, ROM_FFS_PER_BIT * width, lut4_factor)


class CoreCost(NamedTuple):
    """The counters that a core's ``estimate_cost`` fills, one for each part of the core."""

    windows: ResourceCounter
    encoder: ResourceCounter
    reservoir: ResourceCounter
    readout: ResourceCounter
    decision: ResourceCounter
