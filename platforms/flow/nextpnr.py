"""The toolchain of a family that nextpnr places, routes and times alone, with tools from pip."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from intesn.errors import BuildError
from intesn.platforms.flow.netlist import Netlist, read_json
from intesn.platforms.flow.process import Job, PollCallback, Tool, ToolError
from intesn.platforms.flow.synthesis import NETLIST_FILE
from intesn.platforms.flow.toolchain import TOP, Toolchain
from intesn.platforms.flow.yowasp import prepare_yowasp_tool
from intesn.platforms.reports import CriticalPath, Timing

ROUTED_FILE = f"{TOP}.routed.json"
TIMING_FILE = "timing.json"
MAX_ROUTER_PASSES = 200  # A routable design takes at most about 60.
# Rip-up does not close timing if more arcs than this still fail at this pass.
CHECKPOINT_PASS, MAX_FAILING_ARCS = 15, 100
# Only Yosys's Verilog front end applies this attribute. Without it, each memory gets a bypass.
APPLY_NO_RW_CHECK = "setparam -set RD_COLLISION_X_MASK 1'b1 t:$mem_v2 a:no_rw_check %i"


class NextpnrToolchain(Toolchain):
    """The YoWASP ``package`` has nextpnr and the ``packer`` that converts its ``config_file``."""

    package: ClassVar[str]
    packer: ClassVar[str]
    config_file: ClassVar[str]

    def prepare_mapping(self, directory: Path) -> list[str]:
        mapping = f"{self.synth_command} -run map_ram:check"
        return [APPLY_NO_RW_CHECK, "alumacc", "opt -fast", mapping]

    def prepare_tool(self, program: str, *options: str) -> Tool:
        tool = prepare_yowasp_tool(self.package, program, self.progress)
        return replace(tool, command=(*tool.command, *options))

    def place_and_route(
        self, directory: Path, clock_mhz: float, seed: int, attempt: int, *polls: PollCallback
    ) -> tuple[Timing, Netlist]:
        """On even attempts the router rips up failing arcs, which removes congestion detours.

        Such an attempt gives no result unless it meets the clock, so odd attempts measure the miss.
        """
        arguments = ["--json", NETLIST_FILE, "--write", ROUTED_FILE, "--report", TIMING_FILE]
        arguments += ["--freq", f"{clock_mhz:.4f}", "--timing-allow-fail", "--seed", str(seed)]
        arguments += [] if attempt % 2 else ["--tmg-ripup"]
        for stale_file in ROUTED_FILE, TIMING_FILE:
            (directory / stale_file).unlink(missing_ok=True)
        with self.find_nextpnr().start(arguments, directory / "nextpnr.log") as job:
            log = job.wait(*polls, lambda: _stop_if_unroutable(job))
        _stop_if_unroutable(job)
        routed = Netlist(directory / ROUTED_FILE)
        return _parse_timing(read_json(directory / TIMING_FILE), log, clock_mhz, routed), routed

    def pack_bitstream(self, directory: Path) -> None:
        self.progress("Writing the bitstream and reading it back")
        bitstream, unpacker = self.output_files[0], self.packer.replace("pack", "unpack")
        packer_log, unpacker_log = directory / f"{self.packer}.log", directory / f"{unpacker}.log"
        self.prepare_tool(self.packer).run([self.config_file, bitstream], packer_log)
        # A packer does not notice a failed write, but the unpacker checks the CRC.
        self.prepare_tool(unpacker).run([bitstream, "unpacked.txt"], unpacker_log)


def _stop_if_unroutable(job: Job) -> None:
    """Raise ``ToolError`` if the router is not converging, since it never stops by itself."""
    log = job.read_log()
    failing = re.search(rf" iter={CHECKPOINT_PASS} wires=.* tmgfail=(\d+) ", log)
    failing_count = int(failing[1]) if failing else 0
    if f" iter={MAX_ROUTER_PASSES} wires=" in log or failing_count > MAX_FAILING_ARCS:
        raise ToolError(f"nextpnr cannot route this design. Its log is {job.log}")


def _parse_critical_path(report: Any, clock: str, netlist: Netlist) -> CriticalPath | None:
    for path in report["critical_paths"]:
        if path["from"] == path["to"] == f"posedge {clock}":
            steps = path["path"]
            ends = [step["to"]["cell"] for step in steps if step["type"] in ("clk-to-q", "setup")]
            logic = sum(step["delay"] for step in steps if step["type"] in ("clk-to-q", "logic"))
            routing = sum(step["delay"] for step in steps if step["type"] == "routing")
            return CriticalPath(
                source=netlist.find_signal_name(ends[0]),
                destination=netlist.find_signal_name(ends[-1]),
                delay_ns=round(logic + routing, 3),
                logic_ns=round(logic, 3),
                routing_ns=round(routing, 3),
                logic_levels=sum(step["type"] == "logic" for step in steps),
            )
    return None


def _parse_hold_violation(log: str) -> float | None:
    """Return the slack of the worst hold violation after routing. Only the log reports them."""
    after_routing = log.rpartition("Routing complete")[2]
    if "Hold/min time violation" not in after_routing:
        return None
    return min(map(float, re.findall(r"hold +\S+ +(-?[\d.]+)", after_routing)), default=0.0)


def _parse_timing(report: Any, log: str, clock_mhz: float, netlist: Netlist) -> Timing:
    if not report["fmax"]:
        raise BuildError("nextpnr timed no path, so the design has no clock or no logic")
    fmax, clock = min((entry["achieved"], name) for name, entry in report["fmax"].items())
    hold_slack = _parse_hold_violation(log)
    return Timing(
        clock_mhz=clock_mhz,
        fmax_mhz=round(fmax, 2),
        wns_ns=round(1e3 / clock_mhz - 1e3 / fmax, 3),
        whs_ns=hold_slack,
        met=fmax >= clock_mhz and hold_slack is None,
        critical_path=_parse_critical_path(report, clock, netlist),
    )
