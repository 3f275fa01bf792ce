"""The circuit that sends a sensor's samples in the format of ``intesn.hardware.capture``."""

from amaranth import Cat, Const, Module, Shape, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.crc.catalog import CRC16_XMODEM
from amaranth.lib.wiring import In, Out

from intesn.hardware.capture import HEADER_STRUCT, PACKET_RECORDS
from intesn.hardware.sensor_plan import SensorPlan

CONSTANT_HEADER_BYTES = 10  # The fields before packet_index.


class CaptureSender(wiring.Component):
    """Streams a record for the ``counts`` of each ``valid`` pulse.

    A sample that arrives before the previous record has left truncates that record, which the host
    then detects. ``SensorPlan`` rejects a sample rate at which that could happen.
    """

    def __init__(self, plan: SensorPlan) -> None:
        self._header = plan.capture_header
        count_shape = Shape(plan.sensor.bits, signed=not plan.sensor.unsigned)
        counts = data.ArrayLayout(count_shape, self._header.channel_count)
        super().__init__({"counts": In(counts), "valid": In(1), "o": Out(stream.Signature(8))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        header = self._header
        m.submodules.crc = crc = CRC16_XMODEM(data_width=8).create()
        slot, packet_index, previous_crc = Signal(range(PACKET_RECORDS)), Signal(32), Signal(16)
        constant_bytes = HEADER_STRUCT.pack(*header)[:CONSTANT_HEADER_BYTES]
        header_bits = Cat(*(Const(byte, 8) for byte in constant_bytes), packet_index, previous_crc)
        frame = Signal(data.ArrayLayout(8 * header.sample_bytes, header.channel_count))
        record = Signal(8 * header.record_bytes, reset_less=True)
        bytes_left = Signal(range(header.record_bytes + 1))
        m.d.comb += [sample.eq(count) for sample, count in zip(frame, self.counts, strict=True)]
        m.d.comb += [
            self.o.payload.eq(record),
            self.o.valid.eq(bytes_left != 0),
            crc.start.eq(self.valid & (slot == 0)),
            crc.valid.eq(self.o.valid & self.o.ready),
            crc.data.eq(self.o.payload),
        ]
        with m.If(crc.start):
            m.d.sync += previous_crc.eq(crc.crc)
        with m.If(self.valid):
            m.d.sync += [
                record.eq(Cat(header_bits.word_select(slot, 8), frame)),
                bytes_left.eq(header.record_bytes),
                Cat(slot, packet_index).eq(Cat(slot, packet_index) + 1),
            ]
        with m.Elif(crc.valid):
            m.d.sync += [record.eq(record[8:]), bytes_left.eq(bytes_left - 1)]
        return m
