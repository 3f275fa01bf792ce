"""The scores of overlapping windows, from sums that run through a whole recording."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from intesn.hardware.plans.block import BlockPlan
from intesn.rtl.common.frame_counter import FRAME_FLAGS
from intesn.rtl.common.pipeline import add_modulo_counter, add_register, delay_control, delay_data
from intesn.rtl.common.ram import add_ram

MIN_SUMS_IN_RAM = 7


class MovingSum(wiring.Component):
    """A moving sum as the difference of two prefix sums, like the comb of a CIC filter.

    Each output's prefix ``sum`` arrives with ``sum_valid``, after a block that has ``flags``. A
    circular buffer stores the sums at each window's start, and they are subtracted at its end. Each
    ``score`` appears with ``valid``, ``latency`` cycles after its sum. The sums may wrap around,
    since a window's score fits their width.
    """

    latency = 3

    def __init__(self, plan: BlockPlan) -> None:
        self._plan, score = plan, signed(plan.network.score_bits)
        super().__init__(
            {"sum_valid": In(1), "sum": In(score), "flags": In(FRAME_FLAGS), "sum_overflow": In(1)}
            | {"valid": Out(1), "score": Out(score), "overflow": Out(1)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        depth, flags, shape = self._plan.prefix_sum_count, self.flags, self.sum.shape()
        write, read = add_ram(m, "ring", shape, depth, depth >= MIN_SUMS_IN_RAM)
        _, is_last = add_modulo_counter(m, self._plan.output_count, self.sum_valid, name="output")
        restart = self.sum_valid & is_last & flags.last

        def add_pointer(advance: Value, name: str) -> Value:
            index = Signal(range(depth), name=name)
            with m.If(restart | advance):
                m.d.sync += index.eq(Mux(restart | (index == depth - 1), 0, index + 1))
            return index

        # A recording's first window starts from zero, so it has no stored sum to subtract.
        has_start_sum = Signal()
        with m.If(self.sum_valid & is_last):
            m.d.sync += has_start_sum.eq(~flags.last & (has_start_sum | flags.emits_result))
        window_ends = self.sum_valid & flags.emits_result
        m.d.comb += [
            write.en.eq(self.sum_valid & flags.precedes_window),
            write.addr.eq(add_pointer(write.en, "newest")),
            write.data.eq(self.sum),
            read.en.eq(window_ends & has_start_sum),
            read.addr.eq(add_pointer(read.en, "oldest")),
        ]
        unread = add_register(m, ~read.en, name="unread")
        start_sum = add_register(m, Mux(unread, 0, read.data), name="start_sum", shape=shape)
        difference = delay_data(m, self.sum, 2, name="sum") - start_sum
        m.d.comb += [
            self.score.eq(add_register(m, difference, name="score", shape=shape)),
            self.valid.eq(delay_control(m, window_ends, self.latency, name="window_ends")),
            self.overflow.eq(delay_data(m, self.sum_overflow, self.latency, name="overflow")),
        ]
        return m
