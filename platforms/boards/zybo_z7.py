"""The Digilent Zybo Z7-10."""

from amaranth.build import Attrs, Clock, Connector, Pins, Resource
from amaranth.vendor import XilinxPlatform
from amaranth_boards.resources import LEDResources

LVCMOS33 = Attrs(IOSTANDARD="LVCMOS33")


class ZyboZ710Platform(XilinxPlatform):
    device = "xc7z010"
    package = "clg400"
    speed = "1"
    default_clk = "clk125"
    resources = (
        Resource("clk125", 0, Pins("K17", dir="i"), Clock(125e6), LVCMOS33),
        *LEDResources(pins="M14 M15 G14 D18", attrs=LVCMOS33),
    )
    connectors = (
        Connector("pmod", 0, "V15 W15 T11 T10 - - W14 Y14 T12 U12 - -"),  # JC
        Connector("pmod", 1, "T14 T15 P14 R14 - - U14 U15 V17 V18 - -"),  # JD
    )
