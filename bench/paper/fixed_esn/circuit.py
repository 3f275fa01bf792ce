"""The fixed-point ESN as a circuit, with the ports of the intESN core.

A step is a number of passes. In a pass each lane multiplies one row of the matrix, one column per
cycle, with no idle cycle between passes or steps. The last pass is the readout.
"""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from bench.paper.fixed_esn.model import STATE_BITS, TANH_BITS, UNIT, FixedEsn
from bench.paper.fixed_esn.multipliers import BANK_LANES, MultiplierArray
from intesn.errors import require
from intesn.hardware.design import Design
from intesn.numeric import ceil_div, count_index_bits, get_signed_range
from intesn.rtl.common.pipeline import add_register, add_shift_register
from intesn.rtl.common.ports import (
    make_input_layout,
    make_result_layout,
    make_valid_only_signature,
    make_weight_port_signature,
)
from intesn.rtl.common.ram import get_memory_attrs
from intesn.rtl.common.rom import add_rom

# The cycles from a sum leaving the array to the write of its state.
TANH_LATENCY = 3


class FixedEsnCore(wiring.Component):
    """Takes a token and gives the recalled one, laid out as for the one-head recall ``design``.

    The weights are constants, so the weight port answers with zeros. The probes show simulators
    each new state, padding included, and each score, one per cycle.
    """

    def __init__(self, esn: FixedEsn, design: Design, *, lanes: int) -> None:
        self._esn, self._lanes = esn, lanes
        self._groups = ceil_div(esn.neuron_count, lanes)
        require(
            lanes % BANK_LANES == 0 and lanes >= esn.token_count,
            f"lanes must be a multiple of {BANK_LANES} and at least {esn.token_count}, not {lanes}",
        )
        self._array = MultiplierArray(
            esn.build_weight_rom(lanes), sum_bits=esn.sum_bits, shift=esn.shift
        )
        # The readout starts at once, and must not reach a neuron before its new state is written.
        require(
            (self._groups - 1) * lanes > self._array.latency + TANH_LATENCY,
            f"{esn.neuron_count} neurons are too few to keep {lanes} lanes busy",
        )
        super().__init__(
            {
                "i": In(stream.Signature(make_input_layout(design))),
                "o": Out(stream.Signature(make_result_layout(design))),
                "weights": In(make_weight_port_signature(design)),
                "frame": In(1),
                "idle": Out(1),
                "state_probe": Out(
                    make_valid_only_signature(data.ArrayLayout(signed(STATE_BITS), 1))
                ),
                "score_probe": Out(
                    make_valid_only_signature(data.ArrayLayout(self._array.o.payload.shape(), 1))
                ),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.array = self._array
        # The state memory has two banks: each step reads one and writes the other.
        depth = 2 << count_index_bits((self._groups + 1) * self._lanes)
        m.submodules.states = states = Memory(
            shape=signed(STATE_BITS), depth=depth, init=[], attrs=get_memory_attrs(True)
        )
        ends_series = self._add_sequencer(m, states.read_port())
        self._add_output_stage(m, states.write_port(), ends_series)

        m.d.sync += self.weights.ready.eq(self.weights.valid & ~self.weights.ready)
        accepted, delivered = self.i.valid & self.i.ready, self.o.valid & self.o.ready
        in_flight = Signal(2)
        m.d.sync += in_flight.eq(in_flight + accepted - delivered)
        m.d.comb += self.idle.eq(in_flight == 0)
        return m

    def _add_sequencer(self, m: Module, read: Any) -> Signal:
        """Feed the array: in each pass the token's column, then each neuron's."""
        esn, column = self._esn, self._array.i
        neuron = Signal(len(read.addr) - 1)
        group = Signal(range(self._groups + 1))
        address = Signal.like(column.address)
        token = Signal(range(esn.token_count))
        running, final, in_readout, bank, last, ends_series = (Signal() for _ in range(6))
        awaits_token, state_is_empty = Signal(init=1), Signal(init=1)

        m.d.comb += self.i.ready.eq(~running & awaits_token)
        starts = ~running & Mux(awaits_token, self.i.valid, ~(in_readout & self.o.valid))
        with m.If(self.i.ready):
            m.d.sync += [token.eq(self.i.payload.sample[0]), last.eq(self.i.payload.last)]
        m.d.sync += final.eq(neuron == esn.neuron_count - 2)
        with m.If(starts):
            m.d.sync += [running.eq(1), awaits_token.eq(0), address.eq(address + esn.token_count)]
            with m.If(in_readout):
                m.d.sync += ends_series.eq(last)
        with m.If(running):
            m.d.sync += [neuron.eq(neuron + 1), address.eq(address + 1)]
        with m.If(final):
            m.d.sync += [running.eq(0), neuron.eq(0), group.eq(group + 1)]
            with m.If(group == self._groups - 1):
                m.d.sync += [in_readout.eq(1), bank.eq(~bank), state_is_empty.eq(0)]
            with m.If(in_readout):
                m.d.sync += [awaits_token.eq(1), in_readout.eq(0), state_is_empty.eq(last)]
                m.d.sync += [group.eq(0), address.eq(0)]

        m.d.comb += read.addr.eq(Cat(neuron, bank))
        first, ends_column, reads_zero = (Signal() for _ in range(3))
        base = add_register(m, address, name="base")
        m.d.sync += [first.eq(starts), ends_column.eq(final), reads_zero.eq(state_is_empty)]
        m.d.sync += [
            column.address.eq(base + Mux(first, token, 0)),
            column.value.eq(Mux(first, UNIT, Mux(reads_zero, 0, read.data))),
            column.first.eq(first),
            column.final.eq(ends_column),
        ]
        return ends_series

    def _add_output_stage(self, m: Module, write: Any, ends_series: Signal) -> None:
        """Turn the reservoir's sums into states, and the readout's into a winner."""
        esn, sums = self._esn, self._array.o
        row = Signal(len(write.addr) - 1)
        bank, scoring = Signal(init=1), Signal()
        first_score = self._groups * self._lanes
        with m.If(sums.valid):
            m.d.sync += row.eq(row + 1)
            with m.If(row == first_score - 1):
                m.d.sync += scoring.eq(1)
            with m.If(row == first_score + self._lanes - 1):
                m.d.sync += [row.eq(0), bank.eq(~bank), scoring.eq(0)]

        low, high = get_signed_range(TANH_BITS)
        upper_bits = sums.payload[TANH_BITS - 1 :]
        clipped = Mux(
            upper_bits.all() | ~upper_bits.any(), sums.payload, Mux(upper_bits[-1], low, high)
        )
        index = add_register(m, clipped[:TANH_BITS], name="index")
        (state,) = add_rom(m, esn.tanh[:, None], index, name="tanh")
        target = add_shift_register(
            m, Cat(row, bank, sums.valid & ~scoring), TANH_LATENCY, name="target"
        )[-1]
        m.d.comb += [Cat(write.addr, write.en).eq(target), write.data.eq(state)]
        m.d.comb += [
            self.state_probe.valid.eq(write.en),
            self.state_probe.payload.eq(write.data),
        ]

        score, score_valid = self.score_probe.payload[0], self.score_probe.valid
        best, candidate, is_first_score = (
            Signal.like(sums.payload),
            Signal(range(esn.token_count)),
            Signal(init=1),
        )
        m.d.sync += [
            score.eq(sums.payload),
            score_valid.eq(sums.valid & scoring & (row < first_score + esn.token_count)),
        ]
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(score_valid):
            m.d.sync += [candidate.eq(candidate + 1), is_first_score.eq(0)]
            with m.If(is_first_score | (score > best)):
                m.d.sync += [best.eq(score), self.o.payload.winners[0].eq(candidate)]
            with m.If(candidate == esn.token_count - 1):
                m.d.sync += [candidate.eq(0), is_first_score.eq(1), self.o.valid.eq(1)]
                m.d.sync += self.o.payload.last.eq(ends_series)
