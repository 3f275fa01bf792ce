"""The ECP5 in the open flow: Yosys, nextpnr and Project Trellis."""

from typing import ClassVar

from intesn.platforms.families.ecp5.cells import CELLS
from intesn.platforms.flow.nextpnr import NextpnrToolchain
from intesn.platforms.flow.process import Tool
from intesn.platforms.flow.toolchain import TOP


class Ecp5Toolchain(NextpnrToolchain):
    # With -nobram, only the memories that request block RAM get it.
    synth_command = "synth_lattice -family ecp5 -nodsp -nolutram -nobram -nowidelut"
    lut_types = "LUT4|TRELLIS_COMB"
    ff_types = "TRELLIS_FF"
    ram_types = "DP16KD"
    other_types = "CCU2C|TRELLIS_IO|SGSR"
    grid_sizes: ClassVar = {"LFE5U-12": (73, 51), "LFE5U-45": (91, 72), "LFE5U-85": (127, 96)}
    output_files = (f"{TOP}.bit",)
    cell_library = CELLS
    package, packer, config_file = "nextpnr-ecp5", "ecppack", f"{TOP}.config"

    def find_nextpnr(self) -> Tool:
        platform = self.create_platform()
        return self.prepare_tool(
            self.package,
            platform._nextpnr_device_options[platform.device],
            *("--package", platform._nextpnr_package_options[platform.package].upper()),
            *("--speed", platform.speed, "--lpf", f"{TOP}.lpf", "--textcfg", self.config_file),
        )
