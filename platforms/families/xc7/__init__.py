"""AMD's 7 series, which includes the fabric of the Zynq-7000."""

from intesn.hardware.fabric import RAM_18K_SHAPES, Fabric
from intesn.platforms.families.base import Family

XC7 = Family(
    name="xc7",
    fabric=Fabric(
        lut_inputs=6,
        ram_shapes=RAM_18K_SHAPES,
        ram_cost=258,
        congested_ff_count=39_900,
        route_through_fraction=0.62,
    ),
    toolchain=f"{__name__}.toolchain:Xc7Toolchain",
    vivado_flow=f"{__name__}.vivado:VivadoFlow",
    soc_name="zynq7",
    ram_field="bram36",
    rams_per_tile=2,
)
