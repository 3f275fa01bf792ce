# amaranth: UnusedElaboratable=no
"""The readout, which maps states to features and features to scores."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from intesn.hardware.plans.ring import RingPlan
from intesn.rtl.common import ports
from intesn.rtl.common.pipeline import add_register, add_shift_register, replicate_register
from intesn.rtl.common.rom import ROM_LATENCY, add_rom
from intesn.rtl.ring.baked import create_baked_products
from intesn.rtl.ring.products import LoadedProducts, Products
from intesn.rtl.ring.sequencer import make_slot_layout
from intesn.rtl.ring.tables import build_threshold_table

BITS_PER_ENABLE = 84


class Readout(wiring.Component):
    """A linear layer, built as one pipelined multiply-accumulator per output.

    A ``slot`` arrives ``lead`` cycles before its ``states``. ``scores`` appear with ``valid``,
    ``latency`` cycles after the last row that they depend on, and hold for a step.

    A pooled score is ``W count + length * b``, which equals the sum of ``W bit + b`` over the
    steps. The accumulators therefore run to the end of the series, and the circuit needs no count
    memory, no multiplier and no pause between series.
    """

    lead = Products.lead

    def __init__(self, plan: RingPlan) -> None:
        self._plan, network = plan, plan.network
        self.products = create_baked_products(plan) if plan.baked else LoadedProducts(plan)
        self.accumulates = plan.rows > 1 or network.pooling is not None
        self._pooling_latency = int(network.pooling is not None)
        self.latency = self._pooling_latency + self.products.latency + 2 * self.accumulates
        super().__init__(
            {
                "slot": In(make_slot_layout(plan)),
                "states": In(ports.make_states_layout(plan.lanes, network.kappa)),
                "port": In(ports.make_weight_port_signature(plan)),
                "granted": In(1),
                "valid": Out(1),
                "last": Out(1),
                "overflow": Out(1),
                "scores": Out(ports.make_scores_layout(network)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.products = products = self.products
        slots = add_shift_register(m, self.slot, self.lead + self.latency, name="slot")
        wiring.connect(m, wiring.flipped(self.port), products.port)
        m.d.comb += [
            products.granted.eq(self.granted),
            products.slot.eq(slots[self._pooling_latency]),
            products.features.eq(self._extract_features(m, slots[self.lead - ROM_LATENCY].row)),
            self.last.eq(slots[-1].last_step),
            self.overflow.eq(slots[-1].overflow),
        ]
        m.d.sync += self.valid.eq(self._is_result_slot(slots[-2]))
        if self.accumulates:
            self._accumulate_sums(m, slots[-4], slots[-3])
        else:
            m.d.comb += [a.eq(b) for a, b in zip(self.scores, products.sums, strict=True)]
        return m

    def _is_result_slot(self, slot: Value) -> Value:
        every_step = self._plan.network.every_step
        return slot.last_cycle if every_step else slot.last_cycle & slot.last_step

    def _extract_features(self, m: Module, row: Value) -> Value:
        pooling = self._plan.network.pooling
        if pooling is None:
            return self.states
        thresholds = add_rom(m, build_threshold_table(self._plan, pooling), row, name="thresholds")
        states = list(self.states) * len(pooling.low)
        operands = zip(states, thresholds[::2], thresholds[1::2], strict=True)
        outside = Signal(len(states), reset_less=True)
        m.d.sync += outside.eq(Cat((x < low) | (x > high) for x, low, high in operands))
        return outside

    def _accumulate_sums(self, m: Module, next_slot: Value, slot: Value) -> None:
        """Accumulate the row sums of ``slot``. ``next_slot`` is one pipeline stage earlier."""
        network, first_cycle = self._plan.network, next_slot.first_cycle
        restart = first_cycle & next_slot.first_step if network.pooling else first_cycle
        control = Cat(next_slot.valid, restart, self._is_result_slot(slot))
        fan_out = max(BITS_PER_ENABLE // network.score_bits, 1)
        controls = replicate_register(m, control, len(self.scores), fan_out, name="controls")
        for score, row_sum, (enable, restart, emit) in zip(
            self.scores, self.products.sums, controls, strict=True
        ):
            total = Signal(score.shape(), reset_less=True)
            with m.If(enable):
                m.d.sync += total.eq(Mux(restart, 0, total) + row_sum)
            m.d.comb += score.eq(add_register(m, total, name="score", enable=emit))
