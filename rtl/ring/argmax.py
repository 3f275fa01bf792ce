"""The argmax of each head, from scores that arrive in parallel."""

from collections.abc import Sequence
from functools import partial

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from intesn.hardware.design import Design
from intesn.numeric import ceil_div
from intesn.rtl.common.pipeline import (
    add_mux_tree,
    add_register,
    delay_control,
    get_tree_depth,
    reduce_tree,
)
from intesn.rtl.common.ports import make_result_layout, make_scores_layout


class ArgmaxTree(wiring.Component):
    """A time-multiplexed comparator tree. The lowest index wins a tie.

    ``winners`` appear ``latency`` cycles after ``valid``, and ``scores`` must hold for a step. In
    that time, ``round_count`` rounds of two cycles each send ``leaf_count`` classes through the
    tree, and compare their maximum with the running maximum.
    """

    def __init__(self, design: Design) -> None:
        self._class_count = max(design.network.readout.classes, 1)
        self.leaf_count = ceil_div(self._class_count, max(design.rows // 2, 1))
        self.round_count = ceil_div(self._class_count, self.leaf_count)
        scores = make_scores_layout(design.network)
        self.candidate = data.StructLayout(
            {"score": scores.elem_shape, "index": design.winner_bits}
        )
        self._tree_latency = 2 * get_tree_depth(self.leaf_count)
        self.latency = self._tree_latency + (1 + 2 * self.round_count) * (self.round_count > 1)
        winners = make_result_layout(design)["winners"].shape
        super().__init__({"valid": In(1), "scores": In(scores), "winners": Out(winners)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        class_count, leaf_count = self._class_count, self.leaf_count
        round_index = Signal(range(self.round_count))
        if self.round_count > 1:
            update, first_round = self._count_rounds(m, round_index)
        # The last round is padded with the last class, which loses the tie with itself.
        classes = [min(k, class_count - 1) for k in range(self.round_count * leaf_count)]
        for head, winner in enumerate(self.winners):
            scores = self.scores[head * class_count : (head + 1) * class_count]
            leaves = [Cat(scores[index], Const(index, len(winner))) for index in classes]
            if self.round_count > 1:
                leaves = [
                    add_register(m, add_mux_tree(leaves[k::leaf_count], round_index), name="leaf")
                    for k in range(leaf_count)
                ]
            candidates = [self.candidate(leaf) for leaf in leaves]
            best = reduce_tree(candidates, get_tree_depth(leaf_count), partial(self._select_max, m))
            if self.round_count > 1:
                running_max = Signal(self.candidate, reset_less=True)
                is_greater = add_register(m, best.score > running_max.score, name="is_greater")
                with m.If(update & (first_round | is_greater)):
                    m.d.sync += running_max.eq(best)
                best = running_max
            m.d.comb += winner.eq(best.index)
        return m

    def _count_rounds(self, m: Module, round_index: Signal) -> tuple[Value, Value]:
        """Return whether the tree's output is in its second cycle, and whether that is round 0."""
        second_cycle = Signal()
        next_round = Signal()
        last_round = round_index == self.round_count - 1
        m.d.sync += second_cycle.eq(self.valid | next_round)
        m.d.sync += next_round.eq(second_cycle & ~last_round)
        with m.If(second_cycle):
            m.d.sync += round_index.eq(Mux(last_round, 0, round_index + 1))
        return (
            delay_control(m, second_cycle, 1 + self._tree_latency, name="update"),
            delay_control(m, self.valid, 2 + self._tree_latency, name="first_round"),
        )

    def _select_max(self, m: Module, pair: Sequence[data.View]) -> data.View:
        """Return the candidate with the greater score: one cycle compares, and one selects."""
        operands = [add_register(m, candidate, name="operand") for candidate in pair]
        maximum = operands[0]
        if len(pair) == 2:
            second_wins = add_register(m, pair[1].score > pair[0].score, name="second_wins")
            maximum = Mux(second_wins, operands[1], operands[0])
        return add_register(m, maximum, name="maximum", shape=self.candidate)
