import gc
import os
import pty

import numpy as np
import pytest
import serial

from intesn.driver import open_board
from intesn.driver.uart import UartLink
from intesn.errors import DeviceError, InputError
from intesn.hardware import registers
from intesn.hardware.registers import BAUD
from intesn.network.vectors import check_vectors
from intesn.rtl.bus import UartSystem
from intesn.sim.amaranth_pins import AmaranthPins
from intesn.sim.serial_port import SerialPort, run_uart_self_test
from tests.rtl.bus.designs import DESIGNS, assert_equal_model

MIN_CLOCK_HZ = 4e6


def make_port(name, clock_hz=MIN_CLOCK_HZ, baud=BAUD):
    return SerialPort(AmaranthPins(UartSystem(DESIGNS[name], clock_hz)), clock_hz, baud)


def test_a_model_runs_through_pyserials_interface(monkeypatch):
    design, port, calls = DESIGNS["generator"], make_port("generator"), []
    port.close = lambda: calls.append("closed")
    port.set_low_latency_mode = lambda enabled: calls.append(("low latency", enabled))
    monkeypatch.setattr(serial, "Serial", lambda *arguments, **_: calls.append(arguments) or port)
    pieces = check_vectors(design.network, (2, 9), seed=3)

    with open_board(design.network, port="COM7", timeout=60) as board:
        assert not board.uses_dma
        assert_equal_model(design, pieces, board.run(pieces))

    assert calls == [("COM7", 1_000_000), ("low latency", True), "closed"]


def test_the_self_test_runs_on_bare_pins():
    design = DESIGNS["unrolled"]
    board = run_uart_self_test(AmaranthPins(UartSystem(design, MIN_CLOCK_HZ)), design, MIN_CLOCK_HZ)
    assert (board.design.lanes, board.design.baked, board.clock_hz) == (4, True, MIN_CLOCK_HZ)


@pytest.mark.parametrize("clock_hz", [12e6, 16.5e6, 25e6])
@pytest.mark.parametrize("error", [-0.025, 0.025])
def test_the_hosts_rate_may_be_off(clock_hz, error):
    link = UartLink(make_port("unrolled", clock_hz, BAUD * (1 + error)))
    assert link.read(registers.CLOCK_HZ) == [clock_hz]


def test_a_read_can_be_longer_than_one_reply():
    link = UartLink(make_port("unrolled"))
    assert link.read(registers.MAGIC, 129) == [int.from_bytes(b"iESN", "big")] * 129


@pytest.mark.parametrize("stale_bytes", [b"\xca\x01\x02", b"\x80\x14", b"\x80", b"\x00", b"\xff"])
def test_a_new_host_resynchronises_after_an_unfinished_exchange(stale_bytes):
    port = make_port("unrolled")
    port.write(stale_bytes)
    assert UartLink(port).read(registers.CLOCK_HZ) == [MIN_CLOCK_HZ]


@pytest.mark.parametrize("direction", ["write", "read"])
def test_a_flipped_bit_in_either_direction_is_detected(direction, monkeypatch):
    port = make_port("unrolled")
    link, write, read = UartLink(port), port.write, port.read

    def invert_bit(data):
        return data[:3] + bytes([data[3] ^ 4]) + data[4:] if len(data) > 3 else data

    faults = {
        "write": lambda data: write(invert_bit(data)),
        "read": lambda size: invert_bit(read(size)),
    }
    monkeypatch.setattr(port, direction, faults[direction])
    link.write(registers.STEP, [1])
    with pytest.raises(DeviceError, match="damaged"):
        link.read(registers.STATUS)


def test_silence_and_noise_give_one_clear_error():
    rng = np.random.default_rng(0)

    class NoisyPort:
        def write(self, data):
            pass

        def read(self, size):
            return rng.bytes(rng.choice([0, rng.integers(size), size]))

    for _ in range(200):
        with pytest.raises(DeviceError, match=r"does not answer|damaged"):
            UartLink(NoisyPort())


def test_a_disconnected_port_raises_a_device_error():
    board_end, host_end = pty.openpty()
    with serial.Serial(os.ttyname(host_end), BAUD, timeout=1) as line:
        os.close(board_end)
        with pytest.raises(DeviceError, match="check the cable"):
            UartLink(line)
    os.close(host_end)


def test_a_missing_port_is_named(tmp_path):
    with pytest.raises(DeviceError, match=r"cannot use .*no-port"):
        open_board(DESIGNS["unrolled"].network, port=str(tmp_path / "no-port"))


@pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")
def test_a_clock_too_slow_for_the_line_is_rejected():
    with pytest.raises(InputError, match="4 MHz or more"):
        UartSystem(DESIGNS["unrolled"], 3e6)
    gc.collect()
