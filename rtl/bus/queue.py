"""A skid buffer and a FIFO, both with registered outputs."""

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import memory, stream, wiring
from amaranth.lib.wiring import In, Out

from intesn.hardware.registers import QUEUE_WORDS
from intesn.rtl.common.ports import make_valid_only_signature
from intesn.rtl.common.ram import get_no_bypass_attrs

LEVEL_SHAPE = range(QUEUE_WORDS + 1)
# A wider bank would use block RAM modes that are unreliable in the open toolchain.
BANK_BITS = 16


class SkidBuffer(wiring.Component):
    """A register slice: one word per cycle, one cycle of latency, and no combinational path."""

    def __init__(self, *, width: int) -> None:
        super().__init__({"i": In(stream.Signature(width)), "o": Out(stream.Signature(width))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        front = Signal.like(self.i.payload, reset_less=True)
        skid = Signal.like(self.i.payload, reset_less=True)
        skid_valid = Signal()
        m.d.comb += [self.i.ready.eq(~skid_valid), self.o.payload.eq(front)]
        # Gating with ``valid`` stops synthesis from sharing one multiplexer between both registers,
        # since only one of them could be packed beside it.
        with m.If(self.i.valid & ~skid_valid):
            m.d.sync += skid.eq(self.i.payload)
        with m.If(self.o.ready | ~self.o.valid):
            m.d.sync += [
                front.eq(Mux(skid_valid, skid, self.i.payload)),
                self.o.valid.eq(skid_valid | self.i.valid),
                skid_valid.eq(0),
            ]
        with m.Elif(self.i.valid):
            m.d.sync += skid_valid.eq(1)
        return m


class Queue(wiring.Component):
    """A FIFO of ``QUEUE_WORDS`` in block RAM. It has no back-pressure: the writer checks ``level``.

    A word reaches ``o`` in three cycles. ``level`` counts it from the cycle after it enters until
    two cycles after it leaves.
    """

    def __init__(self, *, width: int) -> None:
        i, o = make_valid_only_signature(width), stream.Signature(width)
        super().__init__({"i": In(i), "o": Out(o), "level": Out(LEVEL_SHAPE)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        width = len(self.i.payload)
        m.submodules.front = front = SkidBuffer(width=width)
        wiring.connect(m, front.o, wiring.flipped(self.o))

        # The count is offset by one, so that its sign bit means that the memory is empty.
        stored_minus_one = Signal(signed(len(self.level)), init=-1)
        front_advances = front.i.ready | ~front.i.valid
        fetch = Signal()
        was_popped = Signal()
        m.d.comb += fetch.eq(front_advances & ~stored_minus_one[-1])
        with m.If(front_advances):
            m.d.sync += front.i.valid.eq(~stored_minus_one[-1])
        m.d.sync += was_popped.eq(self.o.valid & self.o.ready)
        for counter, decrement in (stored_minus_one, fetch), (self.level, was_popped):
            increment = Cat(self.i.valid ^ decrement, decrement & ~self.i.valid).as_signed()
            m.d.sync += counter.eq(counter + increment)

        read_address = Signal(range(QUEUE_WORDS))
        write_address = Signal(range(QUEUE_WORDS))
        with m.If(self.i.valid):
            m.d.sync += write_address.eq(write_address + 1)
        with m.If(fetch):
            m.d.sync += read_address.eq(read_address + 1)
        for bit_offset in range(0, width, BANK_BITS):
            bits = slice(bit_offset, min(bit_offset + BANK_BITS, width))
            m.submodules[f"bank{bit_offset // BANK_BITS}"] = bank = memory.Memory(
                shape=bits.stop - bit_offset,
                depth=QUEUE_WORDS,
                init=[],
                attrs=get_no_bypass_attrs(True),
            )
            write, read = bank.write_port(), bank.read_port()
            m.d.comb += [
                write.addr.eq(write_address),
                write.data.eq(self.i.payload[bits]),
                write.en.eq(self.i.valid),
                read.addr.eq(read_address),
                read.en.eq(fetch),
                front.i.payload[bits].eq(read.data),
            ]
        return m
