"""The constants that each lane needs in each pass, and the shift register that loads them."""

from typing import NamedTuple

import numpy as np
from amaranth import Cat, Const, Module, Signal, Value

from intesn.hardware.plans.block import REFILL_OVERHEAD_CYCLES, BlockPlan
from intesn.numeric import Integers, Mask, ceil_div
from intesn.rtl.common.pipeline import add_modulo_counter, delay_control, replicate_register
from intesn.rtl.common.ramp import compute_ramp_constants
from intesn.rtl.common.rom import ROM_LATENCY, add_plane_rom

SELECT, RAMP, CLIP, ADD, COMPARE, COUNT = range(6)  # The pipeline stages of a lane.
MIN_REFILL_BITS = 16
REFILL_BITS_PER_ENABLE = 64


class LaneConstants(NamedTuple):
    table: Integers  # Indexed by pass and column.
    columns: list[tuple[int, str, int]]  # The lane, the name and the stage of each column.
    taps: list[list[int]]  # The taps that each lane selects among.
    parts: list[list[list[int]]]  # The parts that each count of each lane selects among.


def build_lane_constants(plan: BlockPlan) -> LaneConstants:
    code, chains, pooling = plan.code, plan.chains, plan.network.pooling
    assert pooling
    falling, offset = compute_ramp_constants(code)
    offset >>= code.shift > 0  # The lanes cancel one bit of the shift against the level's doubling.
    tap = code.neuron_taps * (not plan.buffers_by_tap)
    tap, falling, offset, low, high, part = (
        plan.split_passes(values.astype(np.int32), "edge")
        for values in (tap, falling, offset, pooling.low, pooling.high, chains.part)
    )
    position = np.arange(tap.size).reshape(tap.shape) % chains.length
    columns: dict[tuple[int, str, int], Integers | Mask] = {}
    taps: list[list[int]] = []
    parts: list[list[list[int]]] = [[] for _ in range(plan.lanes)]
    for lane in range(plan.lanes):
        lane_taps, columns[lane, "tap", SELECT] = np.unique(tap[:, lane], return_inverse=True)
        taps.append(lane_taps.tolist())
        columns[lane, "falling", RAMP] = falling[:, lane]
        columns[lane, "offset", RAMP] = offset[:, lane]
        if lane == 0:
            columns[lane, "has_predecessor", RAMP] = position[:, 0] > 0
        columns[lane, "has_successor", ADD] = position[:, lane] < chains.length - 1
        for k in range(len(low)):
            columns[lane, f"low_{k}", COMPARE] = low[k, :, lane]
            columns[lane, f"high_{k}", COMPARE] = high[k, :, lane]
            count_parts, part_select = np.unique(part[k, :, lane], return_inverse=True)
            columns[lane, f"part_{k}", COMPARE] = part_select
            parts[lane].append(count_parts.tolist())
    return LaneConstants(np.stack(list(columns.values()), axis=1), list(columns), taps, parts)


def get_refill_shape(plan: BlockPlan, bit_count: int) -> tuple[int, int]:
    """Return the cycles in which a pass's constants shift in, and the bits per cycle."""
    max_cycles = plan.min_pass_cycles - REFILL_OVERHEAD_CYCLES
    width = max(ceil_div(bit_count, max_cycles), min(bit_count, MIN_REFILL_BITS))
    return ceil_div(bit_count, width), width


def add_refill_register(m: Module, plan: BlockPlan, planes: list[Integers], start: Value) -> Value:
    """Return the next pass's row of ``planes``, which shifts in from a ROM after ``start``."""
    if not planes:
        return Const(0, 0)
    cycles, width = get_refill_shape(plan, len(planes))
    # Each ROM bit feeds a run of adjacent register bits, which keeps the shift wires short.
    rows = np.pad(np.stack(planes, axis=1), [(0, 0), (0, cycles * width - len(planes))])
    words = rows.reshape(-1, width, cycles).swapaxes(1, 2).reshape(-1, width)
    reading = Signal()
    _, last_cycle = add_modulo_counter(m, cycles, reading, name="shift")
    m.d.sync += reading.eq(start | reading & ~last_cycle)
    address, _ = add_modulo_counter(m, len(words), reading, name="address")
    word = add_plane_rom(m, list(words.T), address, "constants")
    early_enable = delay_control(m, reading, ROM_LATENCY - 1, name="reading")
    fan_out = max(REFILL_BITS_PER_ENABLE // cycles, 1)
    enables = replicate_register(m, early_enable, width, fan_out, name="shift_enable")
    runs = [Signal(cycles, name="next_constants", reset_less=True) for _ in range(width)]
    for run, bit, enable in zip(runs, word, enables, strict=True):
        with m.If(enable):
            m.d.sync += run.eq(Cat(run[1:], bit))
    next_constants = Signal(cycles * width)
    m.d.comb += next_constants.eq(Cat(runs))
    return next_constants
