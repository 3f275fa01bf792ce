"""Cutting a continuous stream into the model's windows, by storing and replaying each one."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from intesn.numeric import count_index_bits
from intesn.rtl.common.ram import add_ram


class WindowBuffer(wiring.Component):
    """A circular buffer that emits a series of ``window`` samples for every ``hop`` samples.

    A window is emitted only once it is complete. ``last`` ends a recording and drops its remainder.
    """

    latency = 2

    def __init__(self, step_layout: data.StructLayout, *, window: int, hop: int) -> None:
        self._window, self._hop = window, hop
        # The buffer holds a window and the samples that arrive while it is replayed.
        self.depth = 1 << count_index_bits(window + min(hop, window))
        steps = stream.Signature(step_layout)
        super().__init__({"i": In(steps), "o": Out(steps), "idle": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        window, hop, depth = self._window, self._hop, self.depth
        stride = min(hop, window)
        write, read = add_ram(m, "buffer", self.i.p.sample.shape().size, depth)
        head = Signal(range(depth))
        start = Signal(range(depth))
        offset = Signal(range(window))
        level = Signal(range(depth + 1))
        draining = Signal()
        has_window = level >= window

        push = input_transfer = self.i.valid & self.i.ready
        if hop > window:
            phase = Signal(range(hop))
            push = input_transfer & (phase < window)
            with m.If(input_transfer):
                m.d.sync += phase.eq(Mux(self.i.p.last | (phase == hop - 1), 0, phase + 1))
        m.d.comb += self.i.ready.eq(~level[-1] & ~draining)
        m.d.comb += [write.addr.eq(head), write.data.eq(self.i.p.sample), write.en.eq(push)]
        m.d.sync += head.eq(head + push)

        output_free = ~self.o.valid | self.o.ready
        window_ends = offset == window - 1
        m.d.comb += [read.addr.eq(start + offset), read.en.eq(output_free & has_window)]
        m.d.comb += self.o.p.sample.eq(read.data)
        with m.If(output_free):
            m.d.sync += [self.o.valid.eq(has_window), self.o.p.last.eq(window_ends)]
        with m.If(read.en):
            m.d.sync += offset.eq(Mux(window_ends, 0, offset + 1))
        m.d.sync += level.eq(level + push)
        with m.If(read.en & window_ends):
            m.d.sync += [start.eq(start + stride), level.eq(level - stride + push)]

        with m.If(input_transfer & self.i.p.last):
            m.d.sync += draining.eq(1)
        with m.If(draining & ~has_window):
            m.d.sync += [draining.eq(0), level.eq(0), start.eq(head)]
        m.d.comb += self.idle.eq(~has_window & ~self.o.valid)
        return m
