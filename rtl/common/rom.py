"""ROMs for tables of constants, indexed as ``table[address, field]``."""

from typing import NamedTuple

import numpy as np
from amaranth import Cat, Const, Module, Value
from amaranth.lib import memory

from intesn.numeric import Integers, count_signed_bits
from intesn.rtl.common.pipeline import add_register, replicate_register, split_groups
from intesn.rtl.common.ram import get_memory_attrs

ROM_LATENCY = 2
MAX_LOGIC_ROM_DEPTH = 64  # One LUT per bit. A deeper ROM uses block RAM.
MAX_LOGIC_ROM_WIDTH = 32  # A wider ROM is split, so that each slice has its own address register.


class FieldFormat(NamedTuple):
    """A field stores ``bits`` bits, above a constant 1 if it ``is_odd``. A constant stores none."""

    bits: int
    is_odd: int
    is_signed: bool


def infer_field_format(column: Integers) -> FieldFormat:
    low, high = int(column.min()), int(column.max())
    is_odd = int((column & 1).all())
    bits = count_signed_bits(low, high) if low < 0 else high.bit_length()
    return FieldFormat(bits - is_odd if low < high else 0, is_odd, low < 0)


def count_stored_bits(table: Integers) -> int:
    """Return the width of the ROM that holds ``table``."""
    varying_columns = table[:, (table != table[0]).any(axis=0)]
    return sum(infer_field_format(column).bits for column in varying_columns.T)


def extract_stored_planes(table: Integers) -> list[Integers]:
    """Return one column of zeros and ones for each bit that the ROM stores."""
    formats = map(infer_field_format, table.T)
    return [
        (column >> bit & 1).astype(np.uint8)
        for column, (bits, is_odd, _) in zip(table.T, formats, strict=True)
        for bit in range(is_odd, is_odd + bits)
    ]


def unpack_fields(table: Integers, word: Value) -> list[Value]:
    """Return the fields of ``table``, from a ``word`` that holds one row of its stored planes."""
    fields, offset = [], 0
    for column in table.T:
        bits, is_odd, is_signed = infer_field_format(column)
        field = Cat(Const(1, is_odd), word[offset : offset + bits])
        field = field.as_signed() if is_signed and bits else field
        fields.append(field if bits else Const(int(column[0])))
        offset += bits
    return fields


def add_plane_rom(m: Module, planes: list[Integers], address: Value, name: str) -> Value:
    """Return the bit of each plane at ``address``, ``ROM_LATENCY`` cycles later."""
    block_ram = len(planes[0]) > MAX_LOGIC_ROM_DEPTH
    groups = split_groups(planes, len(planes) if block_ram else MAX_LOGIC_ROM_WIDTH)
    addresses = [address]
    if not block_ram:
        addresses = replicate_register(m, address, len(groups), 1, name=f"{name}_address")
    words = []
    for index, (group, local_address) in enumerate(zip(groups, addresses, strict=True)):
        rows = np.packbits(np.stack(group, axis=1), axis=1, bitorder="little")
        m.submodules[f"{name}_{index}"] = rom = memory.Memory(
            shape=len(group),
            depth=len(rows),
            init=[int.from_bytes(row.tobytes(), "little") for row in rows],
            attrs=get_memory_attrs(block_ram),
        )
        port = rom.read_port(domain="sync" if block_ram else "comb")
        m.d.comb += port.addr.eq(local_address)
        words.append(add_register(m, port.data, name=f"{name}_word"))
    return Cat(words)


def add_rom(m: Module, table: Integers, address: Value, *, name: str) -> list[Value]:
    """Return the fields of ``table[address]``, ``ROM_LATENCY`` cycles later."""
    planes = extract_stored_planes(table)
    return unpack_fields(table, add_plane_rom(m, planes, address, name) if planes else Const(0, 0))
