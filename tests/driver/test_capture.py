"""``intesn capture``, against the simulated circuit of a capture build."""

import io
import re
import wave
from functools import cache

import numpy as np
import pytest
import serial
from amaranth import Module
from amaranth.lib import wiring
from amaranth.sim import Simulator

from intesn.cli import main
from intesn.errors import InputError
from intesn.hardware.capture import CAPTURE_BAUD
from intesn.hardware.deployment import Deployment
from intesn.hardware.design import Design
from intesn.hardware.sensor_plan import SENSORS, SensorPlan
from intesn.network import Counts
from intesn.rtl.bus.capture import CaptureSender
from intesn.rtl.bus.uart import Uart
from intesn.sim.examples import random_network
from intesn.sim.serial_port import UartDecoder

SAMPLE_COUNT = 96
MONO_I2S = "i2s", 1, 12_000_000, 46_875


def make_plan(interface, channel_count, clock_hz, rate):
    sensor, design = SENSORS[interface], Design(random_network(channels=channel_count), 1)
    deployment = Deployment(design, Counts(1, 0, sensor.bits, sensor.unsigned))
    return SensorPlan(deployment, interface, rate, clock_hz, capture=True)


@cache
def simulate_capture(*settings):
    """Return random counts, and the serial line's bytes when they arrive at the plan's rate."""
    plan = make_plan(*settings)
    low, high = plan.deployment.counts.range
    counts = np.random.default_rng(0).integers(low, high, (SAMPLE_COUNT, settings[1]))
    counts[20], counts[21] = low, high
    m, decoder = Module(), UartDecoder(plan.clock_hz / CAPTURE_BAUD)
    m.submodules.sender = sender = CaptureSender(plan)
    m.submodules.uart = uart = Uart(plan.clock_hz, CAPTURE_BAUD)
    wiring.connect(m, sender.o, uart.i)
    period = int(plan.clock_hz / plan.rate)

    async def run_bench(context):
        old_level = 1
        for cycle in range(SAMPLE_COUNT * period + 20):
            index, phase = divmod(cycle, period)
            if phase < 2 and index < SAMPLE_COUNT:
                context.set(sender.valid, phase == 0)
                context.set(sender.counts, counts[index].tolist())
            *_, level = await context.tick().sample(uart.tx)
            decoder.advance_to(cycle, toggled=level != old_level)
            old_level = level

    simulator = Simulator(m)
    simulator.add_clock(1e-7)
    simulator.add_testbench(run_bench)
    simulator.run()
    return counts, bytes(decoder.data)


@pytest.fixture
def run_capture(monkeypatch, tmp_path, capsys):
    """A function that runs the command on a port's bytes, and returns its code and stderr."""

    def run_command(line_bytes, seconds):
        def open_port(name, baud, **_):
            assert (name, baud) == ("COM7", 3_000_000)
            return io.BytesIO(line_bytes)

        monkeypatch.setattr(serial, "Serial", open_port)
        options = "--port", "COM7", f"--seconds={seconds}", "-o", str(tmp_path / "take.wav")
        return main(["capture", *options]), capsys.readouterr().err

    return run_command


def read_wav(path):
    with wave.open(str(path)) as wav:
        width, data = wav.getsampwidth(), wav.readframes(wav.getnframes())
        starts = range(0, len(data), width)
        values = [int.from_bytes(data[start:][:width], "little", signed=True) for start in starts]
        return wav.getframerate(), np.reshape(values, (-1, wav.getnchannels()))


@pytest.mark.parametrize(
    "settings",
    [
        MONO_I2S,
        ("i2s", 2, 18_750_000, 41_208),
        ("spi", 1, 12_000_000, 95_238),
        ("spi", 2, 25_000_000, 58_139),
    ],
)
def test_the_file_holds_the_sensor_counts_at_the_highest_rate(settings, run_capture, tmp_path):
    counts, line_bytes = simulate_capture(*settings)
    rate = settings[-1]
    # The host opens the port in mid-packet, so the recording starts with the second packet.
    assert run_capture(b"\0\xff" + line_bytes[5:], 50 / rate)[0] == 0
    file_rate, recorded = read_wav(tmp_path / "take.wav")
    assert (file_rate, recorded.tolist()) == (rate, counts[16:66].tolist())


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:150] + data[151:],
        lambda data: data[:148] + data[152:],
        lambda data: data[:192] + data[256:],
        lambda data: data[:150] + bytes([data[150] ^ 1]) + data[151:],
        lambda data: data[:192] + data,
        lambda data: data[:200],
    ],
    ids=["a byte", "a sample", "a packet", "a bit error", "a board reset", "silence"],
)
def test_a_loss_is_an_error_and_the_file_ends_before_it(damage, run_capture, tmp_path):
    counts, line_bytes = simulate_capture(*MONO_I2S)
    code, message = run_capture(damage(line_bytes), 64 / 46_875)
    assert code == 1 and re.search(r"(lost or damaged|silent).*take\.wav holds the first", message)
    # The damage is in the third packet or after it. A damaged header also voids the second packet.
    assert read_wav(tmp_path / "take.wav")[1].tolist() in (
        counts[:16].tolist(),
        counts[:32].tolist(),
    )


@pytest.mark.parametrize("line_bytes", [b"", b"ok\r\n" * 999, bytes(4000)], ids=len)
def test_another_bitstream_is_reported_and_leaves_no_file(line_bytes, run_capture, tmp_path):
    code, message = run_capture(line_bytes, 1)
    assert code == 1 and "load a bitstream built with --capture" in message
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seconds", [0, -1, "nan", "inf", 40_000])
def test_an_invalid_duration_is_rejected(seconds, run_capture, tmp_path):
    code, message = run_capture(simulate_capture(*MONO_I2S)[1], seconds)
    assert code == 1 and "--seconds" in message and not list(tmp_path.iterdir())


def test_an_earlier_recording_is_never_overwritten(run_capture, tmp_path):
    (tmp_path / "take.wav").write_text("earlier")
    code, message = run_capture(simulate_capture(*MONO_I2S)[1], 1e-4)
    assert code == 1 and "exists" in message and (tmp_path / "take.wav").read_text() == "earlier"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (("i2s", 2, 18_750_000, 41_209), "at most 41,208 samples/s"),
        (("spi", 1, 12_000_000, 95_239), "at most 95,238 samples/s"),
        (("spi", 1, 12_000_000, 20.48), "whole number"),
        (("spi", 1, 12_000_000, 0.1), "whole number"),
    ],
)
def test_a_rate_that_the_uart_or_a_wav_file_cannot_carry_is_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        make_plan(*settings)
