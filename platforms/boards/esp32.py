"""The ESP32 that shares a ULX3S with the FPGA."""

from typing import Any

from amaranth import Module
from amaranth.lib import io


def disable_esp32_reload(m: Module, platform: Any) -> None:
    """Drive GPIO0 high if the board has an ESP32, which may otherwise reload the FPGA.

    From v3.1.6 of the ULX3S, GPIO0 is on the pin that used to be the enable, so both are driven.
    """
    if ("esp32", 0) in platform.resources:
        esp32 = platform.request("esp32", 0, dir="-")
        for name in "gpio0", "en":
            m.submodules[f"esp32_{name}"] = buffer = io.Buffer("o", getattr(esp32, name))
            m.d.comb += buffer.o.eq(1)
