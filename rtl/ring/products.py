# amaranth: UnusedElaboratable=no
"""The product of the weights and one row of features, as a partial sum of each score."""

from itertools import groupby, product

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from intesn.hardware.plans.ring import RingPlan
from intesn.numeric import ceil_div
from intesn.rtl.common.compressor import CompressorTree
from intesn.rtl.common.pipeline import add_register, delay_control, replicate_register
from intesn.rtl.common.ports import make_weight_port_signature
from intesn.rtl.ring.sequencer import make_slot_layout
from intesn.rtl.ring.weights import WeightStore

# The fan-out of one copy of a feature register, in weight bits and in outputs.
WEIGHT_BITS_PER_COPY, MIN_OUTPUTS_PER_COPY = 28, 3


class Products(wiring.Component):
    """A pipelined matrix-vector product, which adds the bias in the first row of each step.

    A ``slot`` arrives ``lead`` cycles before its ``features``, and ``sums`` ``latency`` after.
    """

    lead = WeightStore.latency
    latency: int
    trees: list[CompressorTree]

    def __init__(self, plan: RingPlan) -> None:
        self._plan, network = plan, plan.network
        feature = range(2) if network.pooling else range(-network.kappa, network.kappa + 1)
        super().__init__(
            {
                "slot": In(make_slot_layout(plan)),
                "features": In(data.ArrayLayout(feature, network.features_per_neuron * plan.lanes)),
                "port": In(make_weight_port_signature(plan)),
                "granted": In(1),
                "sums": Out(data.ArrayLayout(signed(plan.row_sum_bits), len(network.readout.bias))),
            }
        )

    def _is_negative(self, weight_bit: int, feature_bit: int) -> bool:
        """Return whether the product of two bits is subtracted, as exactly one is a sign bit."""
        network = self._plan.network
        is_feature_sign = not network.pooling and feature_bit == self._plan.feature_bits - 1
        return (weight_bit == network.readout.weight_bits - 1) != is_feature_sign


class LoadedProducts(Products):
    """ANDs each weight bit with each bit of its feature, and sums all outputs in one tree."""

    def __init__(self, plan: RingPlan) -> None:
        super().__init__(plan)
        readout, output_count = plan.network.readout, plan.network.readout.outputs
        self._store = WeightStore(plan)
        tree = CompressorTree(bits=plan.row_sum_bits, sum_count=output_count, gated=True)
        plane_bits = len(self.features) * output_count
        self._planes = [Signal(plane_bits, name=f"plane_{k}") for k in range(plan.feature_bits)]
        self._weights = Signal(plan.weight_row_bits)
        for weight_bit in range(readout.weight_bits):
            weights = self._weights.word_select(weight_bit, plane_bits)
            for bit, plane in enumerate(self._planes):
                negative = self._is_negative(weight_bit, bit)
                tree.add_terms(weight_bit + bit, weights & plane, negative)
        self._fan_out = max(WEIGHT_BITS_PER_COPY // readout.weight_bits, MIN_OUTPUTS_PER_COPY)
        self.feature_copy_count = ceil_div(output_count, self._fan_out)
        self._adds_bias = Signal()
        for bit in range(readout.bias_bits):
            biases = Mux(self._adds_bias, self._store.biases.word_select(bit, output_count), 0)
            tree.add_terms(bit, biases, negative=bit == readout.bias_bits - 1)
        self.trees, self.latency = [tree], 1 + tree.latency

    def elaborate(self, platform: object) -> Module:
        m = Module()
        readout = self._plan.network.readout
        m.submodules.store = store = self._store
        wiring.connect(m, wiring.flipped(self.port), store.port)
        m.d.comb += [store.slot.eq(self.slot), store.granted.eq(self.granted)]
        first_cycle = delay_control(m, self.slot.first_cycle, self.lead + 1, name="first_cycle")
        m.d.comb += self._adds_bias.eq(first_cycle)

        # An output's weights are adjacent in memory, so that its adders can be placed beside them.
        # The route takes its own cycle, since the block RAM uses half of the previous one.
        feature_count, bits = len(self.features), readout.weight_bits
        weights = [
            add_register(m, store.weights[k * bits + bit :: feature_count * bits], name="weights")
            for bit, k in product(range(bits), range(feature_count))
        ]
        m.d.comb += self._weights.eq(Cat(weights))

        copies = replicate_register(
            m, self.features, readout.outputs, self._fan_out, name="features"
        )
        runs = [list(run) for _, run in groupby(copies, key=id)]  # The outputs that share a copy.
        for bit, plane in enumerate(self._planes):
            pairs = product(range(feature_count), runs)
            masks = (Mux(run[0][index][bit], (1 << len(run)) - 1, 0) for index, run in pairs)
            m.d.comb += plane.eq(Cat(masks))
        m.d.comb += self.sums.eq(Cat(self.trees[0].build_sums(m)))
        return m
