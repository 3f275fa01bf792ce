"""A model of a host's serial port, connected to a simulated ``UartSystem``."""

from bisect import bisect_left

from intesn.driver.backend import BoardBackend
from intesn.driver.uart import UartLink
from intesn.errors import MismatchError
from intesn.hardware.design import Design
from intesn.hardware.registers import BAUD
from intesn.sim.engine import Pins
from intesn.sim.processor import convert_device_errors

READ_TIMEOUT_BITS = 40
WEIGHT_SAMPLE_WORDS = 2


class UartDecoder:
    """Decodes the edges of an 8N1 line into ``data``, with each byte's ``start_cycles``."""

    def __init__(self, cycles_per_bit: float) -> None:
        self._cycles_per_bit = cycles_per_bit
        self._edges: list[int] = []
        self.data, self.start_cycles = bytearray(), list[int]()

    def advance_to(self, cycle: int, *, toggled: bool) -> None:
        edges, period = self._edges, self._cycles_per_bit
        edges += [cycle] * toggled
        while edges and cycle > edges[0] + 9.5 * period:
            edge_counts = [bisect_left(edges, edges[0] + (bit + 1.5) * period) for bit in range(9)]
            *bits, stop_bit = (1 - count % 2 for count in edge_counts)
            if not stop_bit:
                raise MismatchError(f"the byte that starts at cycle {edges[0]} has no stop bit")
            self.data.append(sum(bit << index for index, bit in enumerate(bits)))
            self.start_cycles.append(edges[0])
            del edges[: edge_counts[-1]]


class SerialPort:
    """The driver's ``Port`` on the pins ``rx`` and ``tx``. Time advances only in its methods."""

    def __init__(self, pins: Pins, clock_hz: float, baud: float = BAUD) -> None:
        self._pins, self._clock_hz, self._cycles_per_bit = pins, clock_hz, clock_hz / baud
        self._decoder = UartDecoder(self._cycles_per_bit)
        self._cycle, self._bit_count, self._tx_level = 0, 0, 1
        for _ in range(2):
            self._drive_bit(1)

    def _drive_bit(self, level: int) -> None:
        """Hold ``rx`` at ``level`` for one bit time, and decode ``tx`` meanwhile."""
        self._pins.set("rx", level)
        self._bit_count += 1
        while self._cycle + 1 <= self._bit_count * self._cycles_per_bit:
            self._pins.tick()
            self._cycle += 1
            old_level, self._tx_level = self._tx_level, self._pins.get("tx")
            self._decoder.advance_to(self._cycle, toggled=self._tx_level != old_level)

    def write(self, data: bytes) -> None:
        for byte in data:
            for level in 0, *(byte >> index & 1 for index in range(8)), 1:
                self._drive_bit(level)

    def read(self, size: int) -> bytes:
        received, idle_bits = self._decoder.data, 0
        while (old_size := len(received)) < size and idle_bits < READ_TIMEOUT_BITS:
            self._drive_bit(1)
            idle_bits = idle_bits + 1 if len(received) == old_size else 0
        data = bytes(received[:size])
        del received[:size]
        return data

    def get_time(self) -> float:
        return self._cycle / self._clock_hz


def run_uart_self_test(pins: Pins, design: Design, clock_hz: float) -> BoardBackend:
    """Run ``run_self_test``'s checks over the serial line, which takes about 800 byte times."""
    port = SerialPort(pins, clock_hz)
    with convert_device_errors():
        link = UartLink(port, get_time=port.get_time)
        return BoardBackend(design.network, link, timeout=1e-3, weight_sample=WEIGHT_SAMPLE_WORDS)
