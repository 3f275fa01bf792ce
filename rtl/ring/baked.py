# amaranth: UnusedElaboratable=no
"""Readouts whose weights are constants in logic."""

from statistics import fmean

from amaranth import Cat, Module, Signal

from intesn.hardware.plans.ring import RingPlan
from intesn.rtl.common.compressor import CompressorTree, add_popcount
from intesn.rtl.common.pipeline import add_register, delay_control, delay_data
from intesn.rtl.common.rom import add_rom
from intesn.rtl.ring.products import Products
from intesn.rtl.ring.subexpressions import iter_shared_groups
from intesn.rtl.ring.tables import iter_product_tables

PARTIAL_SUM_LATENCY = 2


class BakedProducts(Products):
    """Constant-coefficient multiplication, with the weights folded into LUTs.

    ``partial_sums`` pairs each small group of features with the signals that it drives. One
    compressor tree per output adds those signals.
    """

    def __init__(self, plan: RingPlan) -> None:
        super().__init__(plan)
        # Some wires of these trees cross much of the chip, and leave time for only one LUT. In a
        # closed loop the latency sets the rate, so two stages share a cycle there.
        stages = 2 if plan.network.feedback_channel_count else 1
        self.trees = [
            CompressorTree(bits=plan.row_sum_bits, sum_count=1, local=True, stages_per_cycle=stages)
            for _ in self.sums
        ]
        self.partial_sums: list[tuple[list[int], list[Signal]]] = []
        self._plan_partial_sums()
        self.latency = PARTIAL_SUM_LATENCY + max(tree.latency for tree in self.trees)

    def _plan_partial_sums(self) -> None:
        raise NotImplementedError

    def _drive_partial_sums(self, m: Module) -> None:
        raise NotImplementedError

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.sync += self.port.ready.eq(self.port.valid & ~self.port.ready)
        self._drive_partial_sums(m)
        sums = []
        for tree in self.trees:
            padding_cycles = self.latency - PARTIAL_SUM_LATENCY - tree.latency
            sums.append(delay_data(m, tree.build_sums(m)[0], padding_cycles, name="early_sum"))
        m.d.comb += self.sums.eq(Cat(sums))
        return m


class PopcountProducts(BakedProducts):
    """For a single row, where a weight's bits only select features. Outputs share popcounts."""

    def _plan_partial_sums(self) -> None:
        readout, feature_bits = self._plan.network.readout, self._plan.feature_bits
        for tree, bias in zip(self.trees, readout.bias.tolist(), strict=True):
            tree.add_constant(bias)
        for indices, consumers in iter_shared_groups(readout):
            digits = range(len(indices).bit_length())
            popcount = [Signal(feature_bits, name="shared", reset_less=True) for _ in digits]
            self.partial_sums.append((indices, popcount))
            position = fmean(indices)
            for output, weight_bit in consumers:
                for column, digit in enumerate(popcount, weight_bit):
                    for bit in range(feature_bits):
                        negative = self._is_negative(weight_bit, bit)
                        self.trees[output].add_terms(column + bit, digit[bit], negative, position)

    def _drive_partial_sums(self, m: Module) -> None:
        features = [add_register(m, value.as_unsigned(), name="feature") for value in self.features]
        for indices, popcount in self.partial_sums:
            digits = add_popcount(m, [features[index] for index in indices])
            m.d.sync += [target.eq(digit) for target, digit in zip(popcount, digits, strict=True)]


class DistributedArithmeticProducts(BakedProducts):
    """For a few rows: the row and a few features address a table of their weighted sums."""

    def _plan_partial_sums(self) -> None:
        self._tables = []
        for indices, table in iter_product_tables(self._plan):
            # Each table is stored relative to its minimum, so that no partial sum has a sign.
            minima = table.min(axis=0)
            self._tables.append(table - minima)
            partial_sums = [
                Signal(int(maximum).bit_length(), name="partial_sum")
                for maximum in self._tables[-1].max(axis=0)
            ]
            self.partial_sums.append((list(indices), partial_sums))
            for tree, bits, minimum in zip(self.trees, partial_sums, minima.tolist(), strict=True):
                tree.add_constant(minimum)
                for column, bit in enumerate(bits):
                    tree.add_terms(column, bit, position=indices[0] % self._plan.lanes)

    def _drive_partial_sums(self, m: Module) -> None:
        row = delay_control(m, self.slot.row, self.lead, name="row")
        for (indices, targets), table in zip(self.partial_sums, self._tables, strict=True):
            address = Cat(row, *(self.features[index] for index in indices))
            fields = add_rom(m, table, address, name=f"table_{indices[0]}")
            m.d.comb += [target.eq(field) for target, field in zip(targets, fields, strict=True)]


def create_baked_products(plan: RingPlan) -> BakedProducts:
    return PopcountProducts(plan) if plan.rows == 1 else DistributedArithmeticProducts(plan)
