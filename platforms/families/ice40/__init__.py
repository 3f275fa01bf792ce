"""Lattice's iCE40."""

from intesn.hardware.fabric import Fabric
from intesn.platforms.families.base import Family

ICE40 = Family(
    name="ice40",
    fabric=Fabric(
        lut_inputs=4,
        ram_shapes=((2, 2048), (4, 1024), (8, 512), (16, 256)),
        ram_cost=128,
        ram_read_ports=1,
        bit_mask_width=16,
        needs_ram_bypass=True,
        unpaired_ff_fraction=0.3,
    ),
    toolchain=f"{__name__}.toolchain:Ice40Toolchain",
)
