"""The serial format in which a capture build sends its sensor's samples to a host.

Each sample is one record: a header byte, and then a WAV frame of the sensor's counts. A packet is
``PACKET_RECORDS`` records, whose header bytes together form a ``Header``. Spreading the header over
the records keeps the byte rate constant, so the circuit needs no FIFO.
"""

import math
import struct
from typing import NamedTuple

CAPTURE_BAUD = 3_000_000  # The highest rate of the ULX3S's FT231X.
MAGIC = b"iESC"
HEADER_STRUCT = struct.Struct("<4sBBIIH")
PACKET_RECORDS = HEADER_STRUCT.size
MAX_RECORD_BYTES = 7
BYTE_GAP_CYCLES = 2  # The transmitter's longest idle time between consecutive bytes.


class Header(NamedTuple):
    """A packet's header. ``previous_crc`` is the CRC-16/XMODEM of the whole previous packet."""

    magic: bytes
    sample_bytes: int
    channel_count: int
    sample_rate: int
    packet_index: int = 0
    previous_crc: int = 0

    @property
    def record_bytes(self) -> int:
        return 1 + self.sample_bytes * self.channel_count

    def count_record_cycles(self, clock_hz: int) -> int:
        """Return an upper bound on the cycles that the UART takes to send one record."""
        return self.record_bytes * (math.ceil(10 * clock_hz / CAPTURE_BAUD) + BYTE_GAP_CYCLES)
