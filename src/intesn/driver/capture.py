"""Recording the samples of a capture build to a WAV file."""

import binascii
import wave
from collections.abc import Iterator
from contextlib import ExitStack
from os import PathLike
from pathlib import Path

from intesn.driver.uart import Port, convert_port_errors, open_serial_port
from intesn.errors import DeviceError, Message, Option, require
from intesn.files import check_writable_directory
from intesn.hardware.capture import (
    CAPTURE_BAUD,
    HEADER_STRUCT,
    MAGIC,
    MAX_RECORD_BYTES,
    PACKET_RECORDS,
    Header,
)

READ_TIMEOUT_S = 3.0  # Longer than a sample period, which is at most one second.
MAX_SYNC_BYTES = 2048
MAX_WAV_DATA_BYTES = (1 << 32) - 64
BUILD_ADVICE = Message(
    "check the port, and load a bitstream built with {}", Option("capture", True)
)


def _read_exactly(port: Port, size: int) -> bytes:
    data = b""
    while len(data) < size:
        with convert_port_errors():
            chunk = port.read(size - len(data))
        if not chunk:
            raise DeviceError("the serial port is silent; {}", BUILD_ADVICE)
        data += chunk
    return data


def _parse_header(packet: bytes) -> Header:
    return Header(*HEADER_STRUCT.unpack(packet[:: len(packet) // PACKET_RECORDS]))


def _is_next_packet(packet: bytes, next_packet: bytes) -> bool:
    """Return whether ``packet`` is intact, and no byte is missing between it and the next."""
    header = _parse_header(packet)
    index, crc = (header.packet_index + 1) % (1 << 32), binascii.crc_hqx(packet, 0)
    expected = header._replace(magic=MAGIC, packet_index=index, previous_crc=crc)
    return _parse_header(next_packet) == expected


def _find_first_packets(port: Port) -> tuple[bytes, bytes]:
    """Read until the input ends in two consecutive packets of any record size."""
    data = b""
    while len(data) < MAX_SYNC_BYTES:
        data += _read_exactly(port, 1)
        max_size = min(MAX_RECORD_BYTES * PACKET_RECORDS, len(data) // 2)
        for size in range(PACKET_RECORDS, max_size + 1, PACKET_RECORDS):
            if _is_next_packet(data[-2 * size : -size], data[-size:]):
                return data[-2 * size : -size], data[-size:]
    raise DeviceError("the serial port sends no capture packets; {}", BUILD_ADVICE)


def iter_packets(port: Port) -> Iterator[tuple[Header, bytes]]:
    """Yield each packet's header and WAV frames, once the next packet has confirmed them."""
    packet, next_packet = _find_first_packets(port)
    while _is_next_packet(packet, next_packet):
        header, frames = _parse_header(packet), bytearray(packet)
        del frames[:: header.record_bytes]
        yield header, bytes(frames)
        packet, next_packet = next_packet, _read_exactly(port, len(packet))
    raise DeviceError("samples were lost or damaged; check the cable and the computer's load")


def capture_wav(port: str, path: str | PathLike[str], *, seconds: float) -> Header:
    """Record a capture build's samples to the new file ``path``, and return their format.

    Raises:
        DeviceError: A sample was lost or damaged. The file then holds the samples before it.
    """
    path = Path(path)
    require(0 < seconds < 1e9, "{} must be a positive number, not {}", Option("seconds"), seconds)
    require(not (path.is_symlink() or path.exists()), "{} exists; give a new file name", path)
    check_writable_directory(path.parent)
    with ExitStack() as resources:
        packets = iter_packets(open_serial_port(port, CAPTURE_BAUD, READ_TIMEOUT_S, resources))
        header, frames = next(packets)
        rate, frame_bytes = header.sample_rate, header.record_bytes - 1
        frame_count, max_frames = max(round(seconds * rate), 1), MAX_WAV_DATA_BYTES // frame_bytes
        message = "a WAV file holds at most {} at this sample rate"
        require(frame_count <= max_frames, message, Option("seconds", max_frames // rate))
        wav = resources.enter_context(wave.open(resources.enter_context(path.open("xb")), "wb"))
        wav.setparams((header.channel_count, header.sample_bytes, rate, 0, "NONE", ""))
        try:
            while frame_count - wav.tell() > PACKET_RECORDS:
                wav.writeframesraw(frames)
                _, frames = next(packets)
        except DeviceError as error:
            message = "{}. {} holds the first {:.3f} s, which are intact"
            raise DeviceError(message, error, path, wav.tell() / rate) from error
        wav.writeframesraw(frames[: (frame_count - wav.tell()) * frame_bytes])
    return header
