# amaranth: UnusedElaboratable=no
"""The reservoir: a cyclic shift and a saturating add, on one row of neurons per cycle."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from intesn.hardware.plans.ring import RingPlan
from intesn.rtl.common.pipeline import (
    add_register,
    add_shift_register,
    delay_control,
    replicate_register,
    saturate_value,
)
from intesn.rtl.common.ports import make_states_layout
from intesn.rtl.common.ram import get_memory_attrs
from intesn.rtl.ring.codes import make_increments_layout
from intesn.rtl.ring.sequencer import make_slot_layout

LANES_PER_ENABLE = 12
MAX_SINGLE_CYCLE_BITS = 4  # Up to this state width, the add and the clip fit in one cycle.


class SaturatingAdder(wiring.Component):
    """``y = clip(x + increment, -kappa, kappa)`` in each lane of a packed word.

    It is combinational, unless ``pipelined`` puts a register between the sum and the clip.
    """

    def __init__(self, *, lanes: int, kappa: int, amplitude: int, pipelined: bool = False) -> None:
        self._kappa, self._pipelined = kappa, pipelined
        word = make_states_layout(lanes, kappa)
        increments = make_increments_layout(lanes, amplitude)
        super().__init__({"x": In(word), "increment": In(increments), "y": Out(word)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        sums = [x + increment for x, increment in zip(self.x, self.increment, strict=True)]
        if self._pipelined:
            sums = [add_register(m, total, name="sum") for total in sums]
        clipped = [saturate_value(m, total, -self._kappa, self._kappa) for total in sums]
        m.d.comb += self.y.eq(Cat(clipped))
        return m


class Reservoir(wiring.Component):
    """A ring of saturating adders, folded onto lanes, which shifts by circular addressing.

    Each valid ``slot`` updates one row, from row ``rows - 1`` down to 0. The slot arrives ``lead``
    cycles before its ``increments``, and ``states`` appear ``latency`` cycles after them.

    New row ``r`` is computed from old row ``r - 1`` of the same lane. Only row 0 takes its word
    from the lane below, so the shift costs one 2:1 multiplexer.
    """

    def __init__(self, plan: RingPlan) -> None:
        self._plan, network = plan, plan.network
        self.pipelined = plan.uses_block_ram and plan.state_bits > MAX_SINGLE_CYCLE_BITS
        self.lead, self.latency = 3 if plan.uses_block_ram else 1, 1 + self.pipelined
        self._adder = SaturatingAdder(
            lanes=plan.lanes,
            kappa=network.kappa,
            amplitude=network.encoder.code.amplitude,
            pipelined=self.pipelined,
        )
        self._word = self._adder.x.shape()
        super().__init__(
            {
                "slot": In(make_slot_layout(plan)),
                "increments": In(self._adder.increment.shape()),
                "states": Out(self._word),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.adder = self._adder
        m.d.comb += self._adder.increment.eq(self.increments)
        if self._plan.uses_block_ram:
            self._store_in_ram(m)
        else:
            self._store_in_registers(m)
        return m

    def _shift_row(self, m: Module, old: data.View, slot: data.View) -> Value:
        """Return the predecessors of the slot's neurons, given the ``old`` preceding row."""
        row_count = self._plan.rows
        last_row, last_neuron = (self._plan.network.neurons - 1) % row_count, old[-1]
        if last_row != row_count - 1:
            # Padding follows the last neuron, so its state is latched when its row passes.
            has_last_neuron = slot.row == last_row + 1
            last_neuron = add_register(m, last_neuron, name="last_neuron", enable=has_last_neuron)
        wrapped = Cat(last_neuron, old.as_value()[: -len(last_neuron)])
        return wrapped if row_count == 1 else Mux(slot.last_cycle, wrapped, old.as_value())

    def _store_in_ram(self, m: Module) -> None:
        """Update each word in place, and decrement the address of row 0 instead of moving data."""
        row_count, write_delay = self._plan.rows, self.lead + self.latency
        slots = add_shift_register(m, self.slot, write_delay, name="slot")
        m.submodules.words = words = memory.Memory(
            shape=self._word.size, depth=row_count, init=[], attrs=get_memory_attrs(True)
        )
        read, write = words.read_port(), words.write_port()

        address = Signal(range(row_count))
        with m.If(self.slot.last_cycle):
            m.d.sync += address.eq(Mux(address < 2, address + (row_count - 2), address - 2))
        with m.Elif(self.slot.valid):
            m.d.sync += address.eq(Mux(address == 0, row_count - 1, address - 1))
        m.d.comb += [read.addr.eq(address), read.en.eq(self.slot.valid)]

        old = self._word(add_register(m, read.data, name="old"))
        source = Mux(slots[2].first_step, 0, self._shift_row(m, old, slots[2]))
        m.d.comb += [
            self._adder.x.eq(add_register(m, source, name="source")),
            self.states.eq(add_register(m, self._adder.y, name="new")),
            write.addr.eq(delay_control(m, address, write_delay, name="address")),
            write.data.eq(self.states),
            write.en.eq(slots[-1].valid),
        ]

    def _store_in_registers(self, m: Module) -> None:
        """Queue the words in their order of use, as too few rows exist to hide a RAM's latency."""
        row_count, lanes = self._plan.rows, self._plan.lanes
        slot = delay_control(m, self.slot, self.lead, name="slot")
        valid = replicate_register(m, self.slot.valid, lanes, LANES_PER_ENABLE, name="valid")
        clear = replicate_register(m, self.slot.first_step, lanes, LANES_PER_ENABLE, name="clear")
        queue = [Signal(self._word, name=f"word_{k}", reset_less=True) for k in range(row_count)]
        old = queue[0]
        if row_count > 1:
            top_row = add_register(m, queue[0], name="top_row", enable=slot.first_cycle)
            old = Signal(self._word)
            m.d.comb += old.eq(Mux(slot.last_cycle, top_row, queue[1]))
        source = Signal(self._word)
        m.d.comb += source.eq(self._shift_row(m, old, slot))
        m.d.comb += self._adder.x.eq(Cat(Mux(clear[k], 0, source[k]) for k in range(lanes)))
        for word, next_word in zip(queue, [*queue[1:], self._adder.y], strict=True):
            m.d.sync += word.eq(Cat(Mux(valid[k], next_word[k], word[k]) for k in range(lanes)))
        m.d.comb += self.states.eq(queue[-1])
