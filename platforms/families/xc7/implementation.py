"""One attempt at a 7-series bitstream, from the synthesised netlist to the checks on its bits."""

from dataclasses import dataclass
from pathlib import Path

from intesn.errors import BuildError
from intesn.platforms.families.xc7 import hooks, placer, router
from intesn.platforms.families.xc7.bitstream import write_bitstream
from intesn.platforms.families.xc7.fasm import assemble_bits, parse_fasm
from intesn.platforms.families.xc7.placer.timing import LUT
from intesn.platforms.families.xc7.readback.device import load_device
from intesn.platforms.families.xc7.readback.sign_off import verify_bitstream
from intesn.platforms.families.xc7.router.site_wiring import find_route_through_flip_flops
from intesn.platforms.families.xc7.tools import Xc7Tools
from intesn.platforms.flow.netlist import BEL, Netlist, read_json
from intesn.platforms.flow.process import PollCallback, Progress, Tool
from intesn.platforms.flow.synthesis import NETLIST_FILE
from intesn.platforms.flow.toolchain import TOP
from intesn.platforms.reports import Timing


@dataclass(frozen=True)
class Implementation:
    """nextpnr packs and configures the cells, checks intesn's placement and routes the clock."""

    part: str
    tools: Xc7Tools
    nextpnr: Tool
    directory: Path
    progress: Progress

    def _run_nextpnr(self, options: list[str], *polls: PollCallback) -> None:
        self.nextpnr.run(["--json", NETLIST_FILE, *options], self.directory / "nextpnr.log", *polls)

    def run_placer(self, period_ns: float, seed: int, *polls: PollCallback) -> list[str]:
        """Place the design, and return the options with which nextpnr adopts the placement."""
        self._run_nextpnr(hooks.prepare_survey(self.directory), *polls)
        try:
            bels = placer.place_design(self.directory, period_ns, seed, *polls)
        except placer.DeviceCapacityError as error:
            self.progress(f"  {error}; nextpnr's own packs more tightly, but takes far longer")
            return []
        return hooks.prepare_placement(bels, self.directory)

    def run(self, clock_mhz: float, seed: int, *polls: PollCallback) -> tuple[Timing, Netlist]:
        """Write the bitstream into ``directory``. Return its timing and the placed netlist."""
        directory, fasm = self.directory, self.directory / f"{TOP}.fasm"
        options = ["--seed", str(seed), "--freq", f"{clock_mhz:.4f}", "--timing-allow-fail"]
        options += self.run_placer(1e3 / clock_mhz, seed, *polls)
        self._run_nextpnr([*options, *hooks.prepare_handover(directory)], *polls)
        bels, wires = read_json(directory / hooks.WIRES_FILE)
        if not (features := parse_fasm(fasm.read_text(encoding="utf-8").splitlines())):
            raise BuildError(f"nextpnr left {fasm} empty. Is the disk full?")

        device = load_device(self.tools.database, self.part)
        router.route_design(device, features, wires, clock_mhz, *polls)
        self.progress("  checking the bitstream against the netlist, and timing it")
        bits = assemble_bits(features, device.database)
        bits = write_bitstream(bits, fasm.with_suffix(".bit"), self.part, self.tools)
        netlist = Netlist(directory / NETLIST_FILE)
        timing = verify_bitstream(bits, device, netlist, bels, clock_mhz)

        placed = Netlist(directory / hooks.PACKED_FILE)
        route_throughs = find_route_through_flip_flops(set(bels.values()))
        for name, cell in list(placed.cells.items()):
            cell["attributes"][BEL] = bels[name]
            if bels[name] in route_throughs:  # The LUT that serves as its wire counts as used.
                attributes = cell["attributes"] | {BEL: bels[name].removesuffix("FF") + "6LUT"}
                placed.cells[f"{name}$wire"] = cell | {"type": LUT, "attributes": attributes}
        return timing, placed
