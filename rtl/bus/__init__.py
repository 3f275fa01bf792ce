"""The core's interfaces: a Zynq's AXI ports, a UART, an exported IP block or a sensor."""

from intesn.rtl.bus.uart import UartSystem
from intesn.rtl.bus.zynq import ZynqSystem

__all__ = ["UartSystem", "ZynqSystem"]
