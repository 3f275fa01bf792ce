"""Stream width converters between 32-bit words and the core's steps and results."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from intesn.numeric import ceil_div
from intesn.rtl.common.pipeline import add_modulo_counter
from intesn.rtl.common.ports import make_valid_only_signature

SELECT_BITS = 4  # A 16-to-1 multiplexer takes two levels of LUTs.


def get_word_width(layout: data.Layout) -> int:
    """Return how many bits of a 32-bit word the payloads of ``layout`` use."""
    return int(min(layout.size, 32))


class WordDeserialiser(wiring.Component):
    """Joins words into payloads, one word per cycle. The last word passes through unregistered."""

    def __init__(self, layout: data.Layout) -> None:
        self._word_count = ceil_div(layout.size, 32)
        words = stream.Signature(get_word_width(layout))
        super().__init__({"i": In(words), "o": Out(stream.Signature(layout))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        _, is_last = add_modulo_counter(
            m, self._word_count, self.i.valid & self.i.ready, name="index"
        )
        previous_words = Signal(32 * (self._word_count - 1), reset_less=True)
        payload_bits = Cat(previous_words, self.i.payload)
        with m.If(self.i.valid & ~is_last):
            m.d.sync += previous_words.eq(payload_bits[32:])
        m.d.comb += [
            self.o.payload.eq(payload_bits),
            self.o.valid.eq(self.i.valid & is_last),
            self.i.ready.eq(self.o.ready | ~is_last),
        ]
        return m


class WordSerialiser(wiring.Component):
    """Sends a word of a payload for each cycle with ``has_capacity``, up to four cycles later.

    The payload is not copied, so ``i`` accepts it only with its last word.
    """

    def __init__(self, layout: data.Layout) -> None:
        self._word_count = ceil_div(layout.size, 32)
        words = make_valid_only_signature(get_word_width(layout))
        payloads = stream.Signature(layout)
        super().__init__({"i": In(payloads), "has_capacity": In(1), "o": Out(words)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        valid = self.i.valid & self.has_capacity
        index, is_last = add_modulo_counter(m, self._word_count, valid, name="index")
        m.d.comb += self.i.ready.eq(self.has_capacity & is_last)

        payload, group_size = self.i.payload.as_value(), 1 << SELECT_BITS
        words = [payload[offset : offset + 32] for offset in range(0, len(payload), 32)]
        while True:
            selections = [
                _select_word(words[first : first + group_size], index[:SELECT_BITS])
                for first in range(0, len(words), group_size)
            ]
            words = [Signal(len(word), name="word", reset_less=True) for word in selections]
            delayed_index = Signal(len(index[SELECT_BITS:]), reset_less=True)
            delayed_valid = Signal()
            m.d.sync += [
                word.eq(selection) for word, selection in zip(words, selections, strict=True)
            ]
            m.d.sync += [delayed_index.eq(index[SELECT_BITS:]), delayed_valid.eq(valid)]
            index, valid = delayed_index, delayed_valid
            if len(words) == 1:
                break
        m.d.comb += [self.o.payload.eq(words[0]), self.o.valid.eq(valid)]
        return m


def _select_word(words: Sequence[Value], index: Value) -> Value:
    if len(words) == 1:
        return words[0]
    pairs = [Mux(index[0], odd, even) for even, odd in zip(words[::2], words[1::2], strict=False)]
    return _select_word([*pairs, *words[2 * len(pairs) :]], index[1:])
