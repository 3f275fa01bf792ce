"""Locating the model's windows in a continuous stream."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

FRAME_FLAGS = data.StructLayout(
    {
        "last": 1,  # The step ends a series, so the next step starts from zero states.
        "emits_result": 1,  # The step is the last one of a result.
        "precedes_window": 1,  # An overlapping window starts at the next step.
        "ends_block": 1,  # High with any other flag, and wherever a block is full.
    }
)


class FrameCounter(wiring.Component):
    """Counts steps, and drives the ``flags`` of the next one. ``advance`` moves to the one after.

    While ``frame`` is low, each ``last`` emits a result. While it is high, ``last`` ends a
    recording. Overlapping windows are then parts of one series. Other windows are one series each,
    and ``skip`` marks the steps between them.
    """

    def __init__(self, *, window: int, hop: int) -> None:
        self._window, self._hop = window, hop
        inputs = {"frame": In(1), "advance": In(1), "last": In(1)}
        super().__init__(inputs | {"flags": Out(FRAME_FLAGS), "skip": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        window, hop, flags = self._window, self._hop, self.flags
        phase = Signal(range(hop))

        def match_phase(value: int, name: str) -> Value:
            """Return ``phase == value`` from a register, because the handshake depends on it."""
            matches = Signal(init=value == 0, name=name)
            with m.If(self.advance):
                m.d.sync += matches.eq(Mux(self.last, value == 0, phase == (value - 1) % hop))
            return matches

        hop_ends = match_phase(hop - 1, "hop_ends")
        window_ends = match_phase((window - 1) % hop, "window_ends")
        with m.If(self.advance):
            m.d.sync += phase.eq(Mux(self.last | hop_ends, 0, phase + 1))

        if hop < window:
            hop_count = Signal(range((window - 1) // hop + 1))
            window_full = hop_count == (window - 1) // hop
            with m.If(self.advance):
                m.d.sync += hop_count.eq(Mux(self.last, 0, hop_count + (hop_ends & ~window_full)))
            m.d.comb += [
                flags.last.eq(self.last),
                flags.emits_result.eq(Mux(self.frame, window_ends & window_full, self.last)),
                flags.precedes_window.eq(self.frame & hop_ends),
                flags.ends_block.eq(self.last | self.frame & (hop_ends | window_ends)),
            ]
            return m

        last = self.last | self.frame & window_ends
        m.d.comb += [
            flags.last.eq(last),
            flags.emits_result.eq(Mux(self.frame, window_ends, self.last)),
            flags.ends_block.eq(last),
        ]
        if hop > window:
            with m.If(self.advance):
                between_windows = self.frame & (self.skip | window_ends)
                m.d.sync += self.skip.eq(between_windows & ~hop_ends & ~self.last)
        return m
