"""Sensor models with their data sheets' worst-case timing, which ``test_receivers`` runs."""

import os
import random
from itertools import pairwise
from types import SimpleNamespace

import cocotb
import cocotb.clock
import numpy as np
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import ClockCycles, FallingEdge, ReadOnly, RisingEdge, Timer

# cocotbext-spi 0.5 builds its master on a class that cocotb 2 has dropped. No slave uses it.
vars(cocotb.clock).setdefault("BaseClock", object)
from cocotbext.spi import SpiConfig, SpiSlaveBase  # noqa: E402

CLOCK_HZ, RATE, CHANNELS = map(float, os.environ["DESIGN"].split())
CHANNELS = int(CHANNELS)
PERIOD_PS = 2 * round(5e11 / CLOCK_HZ)
WIRE_DELAY_NS = 25  # The round trip through the FPGA's pads and the wires.
SAMPLE_COUNT = 12


async def reset_receiver(dut, *inputs):
    for line in inputs:
        line.value = 0
    dut.rst.value = 1
    Clock(dut.clk, PERIOD_PS, "ps").start()
    await ClockCycles(dut.clk, 3)
    dut.rst.value = 0


def record_edges(edge_trigger, line):
    """Return a list to which the time of each edge is appended, in ns."""
    times = []

    async def record_forever():
        while True:
            await edge_trigger(line)
            times.append(get_sim_time("ps") / 1000)

    cocotb.start_soon(record_forever())
    return times


def measure_delays(start_times, end_times):
    """Return the delay from each of ``start_times`` to the next of ``end_times``."""
    return [
        min(t for t in end_times if t > first) - first
        for first in start_times
        if first < end_times[-1]
    ]


async def receive_samples(dut, bits):
    rows = []
    while len(rows) < SAMPLE_COUNT:
        await RisingEdge(dut.valid)
        await ReadOnly()
        rows.append([int(dut.counts.value) >> bits * k & 2**bits - 1 for k in range(CHANNELS)])
    return rows


def assert_rate(starts):
    cycles = (np.array(starts) - starts[0]) * 1000 / PERIOD_PS
    assert abs(cycles - np.arange(len(starts)) * CLOCK_HZ / RATE).max() < 1


class DelayedLine:
    """Keeps its old value for ``hold`` ns, and is unknown until ``access`` ns."""

    def __init__(self, line, hold, access):
        self.line, self.hold, self.access = line, hold, access

    async def _drive_value(self, value):
        await Timer(self.hold, "ns")
        self.line.value = "X"
        await Timer(self.access - self.hold, "ns")
        self.line.value = value

    value = property(fset=lambda self, value: cocotb.start_soon(self._drive_value(int(value))))


class Ad7476a(SpiSlaveBase):
    """Outputs the first of four zeros as CS falls, and the next bit at each fall of SCLK."""

    _config = SpiConfig(word_width=16, cpol=True, cpha=True, frame_spacing_ns=10)

    def __init__(self, dut, line):
        self.sent = []
        no_input = SimpleNamespace(value=SimpleNamespace(integer=0))
        miso = DelayedLine(line, hold=7, access=40 + WIRE_DELAY_NS)
        super().__init__(SimpleNamespace(sclk=dut.sclk, cs=dut.cs_n, miso=miso, mosi=no_input))

    async def _transaction(self, frame_start, frame_end):
        await frame_start
        self.sent.append(random.choice([0, 4095, *random.sample(range(4096), 6)]))
        self._miso.value = 0
        await self._shift(16, tx_word=self.sent[-1] << 1 | 1)
        await frame_end


@cocotb.test(timeout_time=1, timeout_unit="sec")
async def test_spi_receiver_meets_the_converter_timing(dut):
    lines = [getattr(dut, f"d{channel}") for channel in range(CHANNELS)]
    await reset_receiver(dut, *lines)
    converters = [Ad7476a(dut, line) for line in lines]
    starts, ends = record_edges(FallingEdge, dut.cs_n), record_edges(RisingEdge, dut.cs_n)
    falling_edges, rising_edges = (
        record_edges(FallingEdge, dut.sclk),
        record_edges(RisingEdge, dut.sclk),
    )

    rows = await receive_samples(dut, 12)

    assert rows == np.transpose([converter.sent for converter in converters])[1:].tolist()
    assert_rate(starts)
    assert len(falling_edges) == 16 * len(starts)
    periods = np.diff(np.reshape(falling_edges, (-1, 16)))
    assert periods.min() >= 50 and periods.max() <= 50_000  # 20 MHz to 20 kHz.
    assert (
        min(
            measure_delays(falling_edges, rising_edges)
            + measure_delays(rising_edges, falling_edges)
        )
        >= 0.4 * periods.max()
    )  # t5, t6
    assert min(measure_delays(starts, falling_edges)) >= 10  # t2
    assert min(measure_delays(ends, starts)) >= 10  # t1
    assert min(measure_delays(falling_edges[15::16], starts)) >= 36 + 50  # t8 and tQUIET
    assert min(measure_delays(rising_edges[12::16], starts)) >= 250  # tACQ


async def simulate_microphones(dut, sent):
    """A word follows one SCK after WS changes. Between words the line floats."""
    line = DelayedLine(dut.sd, hold=1, access=100 + WIRE_DELAY_NS)
    channel, bits = 0, []
    while True:
        await RisingEdge(dut.sck)
        if dut.ws.value != channel:
            channel, word = 1 - channel, random.getrandbits(24)
            sent += [] if channel else [[]]
            if sent and channel < CHANNELS:
                sent[-1].append(word)
                bits = list(f"{word:024b}")
        await FallingEdge(dut.sck)
        if bits:
            line.value = bits.pop(0)
        else:
            await Timer(1, "ns")
            dut.sd.value = "Z"


@cocotb.test(timeout_time=1, timeout_unit="sec")
async def test_i2s_receiver_meets_the_microphone_timing(dut):
    await reset_receiver(dut, dut.sd)
    sent = []
    cocotb.start_soon(simulate_microphones(dut, sent))
    falling_edges, rising_edges = (
        record_edges(FallingEdge, dut.sck),
        record_edges(RisingEdge, dut.sck),
    )
    left_starts, right_starts = record_edges(FallingEdge, dut.ws), record_edges(RisingEdge, dut.ws)

    rows = await receive_samples(dut, 24)

    assert rows == sent[1:]  # The receiver drops two frames, and the model omits the first.
    assert_rate(left_starts)
    assert {
        sum(a < t < b for t in rising_edges)
        for a, b in pairwise(sorted(left_starts + right_starts))
    } == {32}
    assert min(np.diff(rising_edges).min(), np.diff(falling_edges).min()) >= 312  # tSCP
    assert 0.5e-3 <= 1 / np.diff(rising_edges).mean() <= 3.2e-3  # fSCK, in GHz
    assert (
        min(
            measure_delays(falling_edges, rising_edges)
            + measure_delays(rising_edges, falling_edges)
        )
        >= 50
    )  # tSCL, tSCH
    # WS changes on a falling edge of SCK, so tWSS and tWSH are half a period.
    assert set(left_starts + right_starts) <= set(falling_edges)
