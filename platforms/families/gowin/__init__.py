"""Gowin's GW1N and GW2A."""

from intesn.hardware.fabric import RAM_18K_SHAPES, Fabric
from intesn.platforms.families.base import Family

GOWIN = Family(
    name="gowin",
    fabric=Fabric(
        lut_inputs=4,
        ram_shapes=RAM_18K_SHAPES,
        ram_cost=128,
        ram_read_ports=1,
        needs_ram_bypass=True,
        unpaired_ff_fraction=0.3,  # nextpnr feeds a flip-flop through the LUT in front of it.
    ),
    toolchain=f"{__name__}.toolchain:GowinToolchain",
)
