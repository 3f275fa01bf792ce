"""The host's side of the serial protocol that ``intesn.hardware.registers`` describes."""

import binascii
import struct
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Protocol

from intesn.errors import DeviceError
from intesn.hardware import registers as regs
from intesn.hardware.registers import GROUP_BITS, GROUP_MASK, Register


class Port(Protocol):
    """The subset of pyserial's ``Serial`` that the driver uses. ``read`` is short on a timeout."""

    def write(self, data: bytes, /) -> object: ...

    def read(self, size: int, /) -> bytes: ...


def open_serial_port(name: str, baud: int, timeout_s: float, resources: ExitStack) -> Any:
    """Open a pyserial port for exclusive use, until ``resources`` is closed."""
    try:
        import serial
    except ImportError as error:
        raise DeviceError("a UART board needs pyserial: pip install pyserial") from error
    try:
        port = serial.Serial(name, baud, timeout=timeout_s, write_timeout=timeout_s, exclusive=True)
    except serial.SerialException as error:
        raise DeviceError(f"cannot use {name}: {error}; check the port's name") from error
    resources.callback(port.close)
    # An FTDI port otherwise delays each reply by 16 ms. Only Linux's real ports have the setting.
    with suppress(AttributeError, NotImplementedError, ValueError):
        port.set_low_latency_mode(True)
    return port


@contextmanager
def convert_port_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DeviceError(f"the serial port failed: {error}; check the cable") from error


class UartLink:
    def __init__(self, port: Port, get_time: Callable[[], float] = time.monotonic) -> None:
        self._port, self._crc, self.get_time = port, 0, get_time
        try:
            self.read(regs.MAGIC)
        except DeviceError:
            # An earlier host may have left a command or a reply unfinished.
            self._receive_bytes(8 * GROUP_MASK)
            self.read(regs.MAGIC)

    def _send_bytes(self, message: bytes) -> None:
        self._crc = binascii.crc_hqx(message, self._crc)
        with convert_port_errors():
            self._port.write(message)

    def _receive_bytes(self, size: int) -> bytes:
        with convert_port_errors():
            return self._port.read(size)

    def write(self, register: Register, words: Sequence[int]) -> None:
        shifts = range(0, regs.GROUPS_PER_WORD * GROUP_BITS, GROUP_BITS)
        # The port's timeout covers a whole message, so each message is kept short.
        for start in range(0, len(words), regs.QUEUE_WORDS):
            chunk = words[start : start + regs.QUEUE_WORDS]
            groups = (word >> shift & GROUP_MASK for word in chunk for shift in shifts)
            self._send_bytes(bytes([regs.COMMAND_FLAG | regs.WRITE_FLAG | register.index, *groups]))

    def read(self, register: Register, count: int = 1) -> list[int]:
        words: list[int] = []
        while reply_words := min(count - len(words), GROUP_MASK):
            self._send_bytes(bytes([regs.COMMAND_FLAG | register.index, reply_words]))
            reply_format = struct.Struct(f"<{reply_words}IH")
            reply = self._receive_bytes(reply_format.size)
            running_crc, self._crc = self._crc, 0
            if len(reply) < reply_format.size:
                raise DeviceError(
                    "the board does not answer on the serial port; check the port, and that the "
                    "bitstream is loaded"
                )
            *reply_values, reply_crc = reply_format.unpack(reply)
            if reply_crc != binascii.crc_hqx(reply[:-2], running_crc):
                raise DeviceError("a CRC error shows damaged bytes on the line; check the cable")
            words += reply_values
        return words
