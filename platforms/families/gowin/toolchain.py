"""Gowin's FPGAs in the open flow: Yosys, nextpnr and Project Apicula."""

import sys
from importlib import metadata
from pathlib import Path
from typing import ClassVar

from intesn.platforms.families.gowin.cells import CELLS
from intesn.platforms.flow.nextpnr import APPLY_NO_RW_CHECK, ROUTED_FILE, NextpnrToolchain
from intesn.platforms.flow.process import Tool
from intesn.platforms.flow.toolchain import TOP


class GowinToolchain(NextpnrToolchain):
    synth_command = "synth_gowin -nowidelut -noiopads"
    lut_types = "LUT[1-4]|ALU"  # An ALU bit occupies a LUT.
    ff_types = "DFF[RSCP]?E?"
    ram_types = "SP|SPX9|SDPB|SDPX9B|SDP|SDPX9"
    other_types = "IBUF|TBUF|GND|VCC"
    grid_sizes: ClassVar = {"GW1NR-LV9": (47, 29), "GW2AR-LV18": (56, 55)}
    output_files = (f"{TOP}.fs",)
    cell_library = CELLS
    package = "nextpnr-himbaechel-gowin"

    @property
    def die(self) -> str:
        """The name of the chip database. An R part adds DRAM to the same die."""
        return str(self.board.platform_class().family).replace("R-", "-")

    def prepare_mapping(self, directory: Path) -> list[str]:
        library = Path(__file__).with_name("block_ram.txt")
        (directory / library.name).write_bytes(library.read_bytes())
        return [
            *(APPLY_NO_RW_CHECK, "alumacc", "opt -fast"),
            f"memory_libmap -lib {library.name} -no-auto-block",
            "techmap -map +/gowin/brams_map.v",
            f"{self.synth_command} -run map_ffram:map_cells",
            # The rest of the script, without `autoname`, which would hide each cell's module.
            *("techmap -map +/gowin/cells_map.v", "opt_lut_ins -tech gowin"),
            *("hilomap -singleton -hicell VCC V -locell GND G", "clean"),
        ]

    def find_nextpnr(self) -> Tool:
        options = "--vopt", f"family={self.die}", "--vopt", f"cst={TOP}.cst"
        return self.prepare_tool(self.package, "--device", self.board.part, *options)

    def find_tool_versions(self) -> dict[str, str]:
        return super().find_tool_versions() | {"apycula": metadata.version("apycula")}

    def pack_bitstream(self, directory: Path) -> None:
        self.progress("Writing the bitstream")
        packer = Tool("gowin_pack", (sys.executable, "-m", "apycula.gowin_pack"))
        arguments = ["--device", self.die, "--output", self.output_files[0], ROUTED_FILE]
        packer.run(arguments, directory / "gowin_pack.log")
