"""The row counter, whose *slots* travel beside the data and describe each cycle's contents."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from intesn.hardware.plans.ring import RingPlan


def make_slot_layout(plan: RingPlan) -> data.StructLayout:
    """Return the layout that describes one row of one step."""
    flags = ("valid", "first_cycle", "last_cycle", "first_step", "last_step", "overflow")
    return data.StructLayout({"row": range(plan.rows)} | dict.fromkeys(flags, 1))


class Sequencer(wiring.Component):
    """Emits a slot for each row, from the highest down, starting one cycle after ``start``.

    The descending order leaves ``rows - 1`` cycles between a word's read and its next use.
    """

    def __init__(self, plan: RingPlan) -> None:
        self._plan = plan
        super().__init__({"start": In(1), "last": In(1), "slot": Out(make_slot_layout(plan))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        slot, row_count, network = self.slot, self._plan.rows, self._plan.network
        starts_series = Signal(init=1)
        m.d.sync += [
            slot.valid.eq(self.start | slot.valid & ~slot.last_cycle),
            slot.first_cycle.eq(self.start),
            slot.last_cycle.eq(self.start if row_count == 1 else slot.row == 1),
            slot.row.eq(Mux(self.start, row_count - 1, slot.row - (slot.valid & ~slot.last_cycle))),
        ]
        with m.If(self.start):
            m.d.sync += [
                starts_series.eq(self.last),
                slot.first_step.eq(starts_series),
                slot.last_step.eq(self.last),
            ]
        if network.pooling:
            length = Signal(range(network.max_length))
            full = Signal()
            with m.If(self.start):
                m.d.sync += [
                    length.eq(Mux(self.last, 0, length + 1)),
                    full.eq(~self.last & (full | (length == network.max_length - 1))),
                    slot.overflow.eq(full),
                ]
        return m
