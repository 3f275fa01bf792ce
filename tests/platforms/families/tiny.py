"""A family defined outside intesn: an iCE40 with six-input costs and its own LUT cell."""

from dataclasses import replace

from intesn.platforms.families import ICE40, Family
from intesn.platforms.families.ice40.cells import CELLS
from intesn.platforms.families.ice40.toolchain import Ice40Toolchain
from intesn.sim.netlist.circuit import make_lut_model

TINY = Family(
    name="tiny", fabric=replace(ICE40.fabric, lut_inputs=6), toolchain=f"{__name__}:TinyToolchain"
)
LUT_MODEL = make_lut_model("LUT_INIT", "O", "I0 I1 I2 I3")


class TinyToolchain(Ice40Toolchain):
    lut_types = "SB_LUT4|TINY_LUT"
    cell_library = replace(CELLS, models={**CELLS.models, "TINY_LUT": LUT_MODEL})

    def finalise_netlist(self, netlist, directory):
        for cell in filter(self.has_lut, netlist.cells.values()):
            cell["type"] = "TINY_LUT"
