"""Lattice's ECP5."""

from intesn.hardware.fabric import RAM_18K_SHAPES, Fabric
from intesn.platforms.families.base import Family

ECP5 = Family(
    name="ecp5",
    fabric=Fabric(
        lut_inputs=4, ram_shapes=(*RAM_18K_SHAPES, (36, 512)), ram_cost=256, needs_ram_bypass=True
    ),
    toolchain=f"{__name__}.toolchain:Ecp5Toolchain",
)
