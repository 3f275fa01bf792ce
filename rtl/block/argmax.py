"""Assembling a result from scores that arrive one at a time."""

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from intesn.hardware.design import Design
from intesn.rtl.common.pipeline import (
    add_modulo_counter,
    add_register,
    add_shift_register,
    replicate_register,
)
from intesn.rtl.common.ports import make_result_layout

BITS_PER_ENABLE = 80


class SerialArgmax(wiring.Component):
    """A serial argmax, in which one comparator keeps the maximum. The lowest index wins a tie.

    Each ``score`` arrives with ``valid``, at least two cycles after the previous one. ``result`` is
    complete with ``done``, ``latency`` cycles after the last score, and holds until ``latency``
    cycles after the next result's first score.
    """

    latency = 3

    def __init__(self, design: Design) -> None:
        self._design = design
        inputs = {"valid": In(1), "score": In(signed(design.network.score_bits)), "overflow": In(1)}
        super().__init__(inputs | {"done": Out(1), "result": Out(make_result_layout(design))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        readout, result = self._design.network.readout, self.result
        _, compare, update = add_shift_register(m, self.valid, 2, name="valid")
        candidate = add_register(m, self.score, name="candidate", enable=self.valid)
        overflow = add_register(m, self.overflow, name="overflow", enable=self.valid)
        _, last_score = add_modulo_counter(m, readout.score_count, update, name="output")
        m.d.sync += self.done.eq(update & last_score)
        m.d.comb += result.last.eq(1)
        m.d.comb += result.overflow.eq(add_register(m, overflow, name="overflowed", enable=update))

        fan_out = max(BITS_PER_ENABLE // len(candidate), 1)
        enables = replicate_register(m, compare, len(result.scores), fan_out, name="shift_enable")
        score = candidate
        for target, enable in zip(list(result.scores)[::-1], enables, strict=True):
            score = add_register(m, score, name="score", enable=enable)
            m.d.comb += target.eq(score)

        if readout.head_count:
            index, last_class = add_modulo_counter(m, readout.classes, update, name="class")
            first_class = Signal(init=1)
            maximum = Signal.like(candidate, name="maximum", reset_less=True)
            max_index = Signal(self._design.winner_bits, reset_less=True)
            winners = Signal(len(result.winners.as_value()), reset_less=True)
            is_max = add_register(m, compare & (first_class | (candidate > maximum)), name="is_max")
            with m.If(is_max):
                m.d.sync += [maximum.eq(candidate), max_index.eq(index)]
            with m.If(update):
                m.d.sync += first_class.eq(last_class)
                with m.If(last_class):
                    winner = Mux(is_max, index, max_index)
                    m.d.sync += winners.eq(Cat(winners[len(max_index) :], winner))
            m.d.comb += result.winners.eq(winners)
        return m
