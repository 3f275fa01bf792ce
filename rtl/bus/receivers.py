"""Serial receivers that clock a sensor at its sample rate and deserialise its counts."""

from fractions import Fraction

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from intesn.hardware.sensor_plan import (
    I2S_SLOTS,
    I2S_START_FRAMES,
    SPI_BITS,
    SensorPlan,
    compute_spi_half_period,
)
from intesn.rtl.common.pipeline import add_modulo_counter, add_register


class ClockDivider(wiring.Component):
    """A fractional divider: ``tick`` has a mean ``period`` in cycles, and jitter below one."""

    def __init__(self, period: Fraction) -> None:
        self._period = period
        super().__init__({"tick": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        denominator = self._period.denominator
        whole_cycles, remainder = divmod(self._period.numerator, denominator)
        count = Signal(range(whole_cycles + 1))  # The netlist check finds this register by name.
        phase = Signal(range(denominator))
        adds_cycle = phase >= denominator - remainder
        m.d.sync += self.tick.eq(count == whole_cycles - 1)
        m.d.sync += count.eq(Mux(self.tick, ~adds_cycle, count + 1))
        with m.If(self.tick):
            m.d.sync += phase.eq(phase + Mux(adds_cycle, remainder - denominator, remainder))
        return m


class Receiver(wiring.Component):
    """A sensor's ``pins``, all registered, and its ``counts`` with a ``valid`` pulse.

    The first channel is in the low bits of ``counts``.
    """

    def __init__(self, plan: SensorPlan, pins: dict[str, wiring.Member]) -> None:
        self._plan, self._channel_count = plan, plan.deployment.design.network.channels
        self.pins = pins
        super().__init__({**pins, "counts": Out(plan.deployment.step.data_bits), "valid": Out(1)})


class I2sReceiver(Receiver):
    """A receive-only I2S master. The left microphone is first, and start-up frames are dropped."""

    def __init__(self, plan: SensorPlan) -> None:
        super().__init__(plan, {"ws": Out(1), "sd": In(1), "sck": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bits = self._plan.sensor.bits
        m.submodules.divider = divider = ClockDivider(self._plan.tick_period)
        slot = Signal(range(I2S_SLOTS // 2))
        with m.If(divider.tick):
            m.d.sync += Cat(self.sck, slot, self.ws).eq(Cat(self.sck, slot, self.ws) + 1)
        sck_rose = Signal()
        m.d.sync += sck_rose.eq(divider.tick & ~self.sck)

        # A word starts with its most significant bit, in the slot after WS changes.
        words = Signal.like(self.counts, reset_less=True)
        data_bit = add_register(m, self.sd, name="data_bit")
        with m.If(sck_rose):
            m.d.sync += words[:bits].eq(Cat(data_bit, words))
        word_done = sck_rose & (slot == bits)
        with m.If(sck_rose & (slot == bits + 1) & ~self.ws):
            m.d.sync += words[bits:].eq(words)
        m.d.comb += self.counts.eq(Cat(words[bits:], words[:bits]))

        startup_frames = Signal(range(I2S_START_FRAMES + 1))  # The netlist check finds it by name.
        frame_done = word_done & (self.ws == self._channel_count - 1)
        m.d.sync += self.valid.eq(frame_done & startup_frames[-1])
        with m.If(frame_done & ~startup_frames[-1]):
            m.d.sync += startup_frames.eq(startup_frames + 1)
        return m


class SpiReceiver(Receiver):
    """An SPI master for an ADC, which drops the first conversion. SCLK idles high."""

    def __init__(self, plan: SensorPlan) -> None:
        data_pins = plan.sensor.data[: plan.deployment.design.network.channels]
        data_ports = {name: In(1) for name in data_pins}
        super().__init__(plan, {"cs_n": Out(1, init=1), **data_ports, "sclk": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bits = self._plan.sensor.bits
        m.submodules.divider = divider = ClockDivider(self._plan.tick_period)
        half_period = compute_spi_half_period(self._plan.clock_hz)
        _, half_period_done = add_modulo_counter(m, half_period, ~self.cs_n, name="half_period")
        sclk_edge = half_period_done & ~self.cs_n
        _, is_last_edge = add_modulo_counter(m, 2 * SPI_BITS + 1, sclk_edge, name="edges")
        sclk_fell = Signal()
        dummy_done = Signal()
        m.d.sync += sclk_fell.eq(sclk_edge & ~is_last_edge & self.sclk)
        m.d.sync += self.valid.eq(sclk_edge & is_last_edge & dummy_done)
        with m.If(sclk_edge & is_last_edge):
            m.d.sync += [self.cs_n.eq(1), dummy_done.eq(1)]
        with m.Elif(sclk_edge):
            m.d.sync += self.sclk.eq(~self.sclk)
        with m.If(divider.tick):
            m.d.sync += self.cs_n.eq(0)

        # Each bit is sampled as SCLK falls. The four leading zeros are shifted out of the word.
        for channel, name in enumerate(self._plan.sensor.data[: self._channel_count]):
            word = self.counts.word_select(channel, bits)
            data_bit = add_register(m, getattr(self, name), name="data_bit")
            with m.If(sclk_fell):
                m.d.sync += word.eq(Cat(data_bit, word))
        return m


RECEIVERS = {"i2s": I2sReceiver, "spi": SpiReceiver}
