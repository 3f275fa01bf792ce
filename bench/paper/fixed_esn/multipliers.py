"""A systolic row of multiply-accumulate lanes, built from LUTs and carry chains."""

from itertools import pairwise
from typing import Any

from amaranth import C, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from bench.paper.fixed_esn.model import STATE_BITS, WEIGHT_BITS
from intesn.hardware.weight_image import WEIGHT_WORD_BITS
from intesn.numeric import Integers
from intesn.rtl.common.pipeline import add_register, add_shift_register
from intesn.rtl.common.ports import make_valid_only_signature
from intesn.rtl.common.rom import add_rom

BANK_LANES = WEIGHT_WORD_BITS // WEIGHT_BITS
PRODUCT_LATENCY = 6  # One cycle for the address, two for the ROM and three for the multiplier.


class MultiplierArray(wiring.Component):
    """Lane ``k`` sums ``weights[i.address, k] * i.value`` from ``i.first`` to ``i.final``.

    The sums leave ``o`` in lane order, shifted down by ``shift``, while the next ones build up.
    Each bank of lanes has its own block RAM and runs one cycle after its neighbour, so that no
    signal fans out over the whole array.
    """

    def __init__(self, weights: Integers, *, sum_bits: int, shift: int) -> None:
        self._weights, self._sum_bits, self._shift = weights, sum_bits, shift
        column = data.StructLayout(
            {"address": range(len(weights)), "value": signed(STATE_BITS), "first": 1, "final": 1}
        )
        super().__init__(
            {"i": In(column), "o": Out(make_valid_only_signature(signed(sum_bits - shift)))}
        )

    @property
    def latency(self) -> int:
        """The maximum number of cycles by which lane ``k``'s sum trails ``final``, beyond ``k``."""
        return int(self._weights.shape[1]) // BANK_LANES + PRODUCT_LATENCY + 1

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bank_count = self._weights.shape[1] // BANK_LANES
        address, value = self.i.address, add_register(m, self.i.value, name="value")
        # Radix-4 digits select among these and their doubles, in one LUT a bit.
        multiples = [value, (value + (value << 1))[: STATE_BITS + 2].as_signed(), -value]
        restart_flags = add_shift_register(
            m, self.i.first, PRODUCT_LATENCY + bank_count, name="first"
        )
        done_flags = add_shift_register(m, self.i.final, PRODUCT_LATENCY + bank_count, name="final")

        lane_sums = []
        for bank in range(bank_count):
            address = add_register(m, address, name="address")
            multiples = [add_register(m, multiple, name="multiple") for multiple in multiples]
            operands = [add_register(m, multiple, name="operand") for multiple in multiples]
            table = self._weights[:, bank * BANK_LANES : (bank + 1) * BANK_LANES]
            for weight in add_rom(m, table, address, name=f"weights_{bank}"):
                total = Signal(signed(self._sum_bits), reset_less=True)
                previous_total = Mux(restart_flags[PRODUCT_LATENCY + bank], 0, total)
                m.d.sync += total.eq(previous_total + _add_multiplier(m, weight, operands))
                lane_sums.append((done_flags[PRODUCT_LATENCY + bank + 1], total[self._shift :]))

        # The sums shift opposite to the operands, so a bank is empty before the next one's arrive.
        output_stages = [
            (Signal(), Signal.like(self.o.payload, reset_less=True)) for _ in lane_sums
        ]
        for (done, total), ((stage_valid, stage_sum), next_stage) in zip(
            lane_sums, pairwise([*output_stages, (C(0), C(0))]), strict=True
        ):
            m.d.sync += [
                stage_valid.eq(done | next_stage[0]),
                stage_sum.eq(Mux(done, total, next_stage[1])),
            ]
        m.d.comb += [self.o.valid.eq(output_stages[0][0]), self.o.payload.eq(output_stages[0][1])]
        return m


def _add_multiplier(m: Module, weight: Value, operands: list[Value]) -> Value:
    """Return the product of a six-bit weight and the operand, with a latency of three cycles."""
    single, triple, negated = operands
    bits = Signal(WEIGHT_BITS)
    m.d.comb += bits.eq(weight)

    def add_partial_product(digit: Value, digit_2_value: Value, digit_3_value: Value) -> Value:
        selected = Mux(
            digit[1], Mux(digit[0], digit_3_value, digit_2_value), Mux(digit[0], single, 0)
        )
        return add_register(m, selected, name="partial", shape=signed(STATE_BITS + 2))

    low, middle = (
        add_partial_product(bits[start : start + 2], single << 1, triple) for start in (0, 2)
    )
    top = add_register(m, add_partial_product(bits[4:], negated << 1, negated), name="top")
    lower = add_register(m, low + (middle << 2), name="lower", shape=signed(STATE_BITS + 4))
    return add_register(
        m, lower + (top << 4), name="product", shape=signed(STATE_BITS + WEIGHT_BITS)
    )
