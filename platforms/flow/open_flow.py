"""The open flow: Yosys, the netlist check, nextpnr and the family's bitstream packer."""

from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from intesn.errors import BuildError, Option
from intesn.hardware.design import Design
from intesn.platforms.boards import Board
from intesn.platforms.flow.background import run_in_background
from intesn.platforms.flow.base import Flow
from intesn.platforms.flow.netlist import Netlist
from intesn.platforms.flow.process import PollCallback, Progress, ToolError
from intesn.platforms.flow.synthesis import NETLIST_FILE, get_synthesis_versions, synthesise_circuit
from intesn.platforms.flow.toolchain import TOP, Toolchain
from intesn.platforms.flow.utilisation import count_resources, extract_placement, require_fit
from intesn.platforms.reports import Report, Timing, estimate_power
from intesn.sim.netlist.check import check_netlist

# Effort is counted in cells and attempts, not seconds, so that a busy machine gives the same bits.
MAX_TOTAL_CELLS = 80_000
MAX_ATTEMPTS = 6
MAX_RETRY_GAIN = 0.2  # The Fmax that a second attempt may gain. Each further attempt halves it.


def retry_place_and_route(
    toolchain: Toolchain, directory: Path, mhz: float, size: int, seed: int, *polls: PollCallback
) -> tuple[Timing, Netlist]:
    """Place ``size`` cells. Return the first attempt that meets timing, or else the fastest."""
    best: tuple[Timing, Netlist] | None = None
    best_fmax = 0.0
    attempt_count = max(2, min(MAX_ATTEMPTS, MAX_TOTAL_CELLS // size))
    first_seed = seed * MAX_ATTEMPTS + 1
    for attempt, seed in enumerate(range(first_seed, first_seed + attempt_count)):
        toolchain.progress(f"Placing and routing for {mhz:.4g} MHz (attempt {attempt + 1})")
        try:
            timing, placed = toolchain.place_and_route(directory, mhz, seed, attempt, *polls)
        except ToolError as error:
            failure = error
            if attempt and not best:  # The seed may explain one failure, but not two.
                break
            continue
        fmax = timing.fmax_mhz or 0
        hold_note = ", but hold time is violated" if (timing.whs_ns or 0) < 0 else ""
        toolchain.progress(f"  reached {fmax:.1f} MHz{hold_note}")
        if timing.met or not best or fmax > best_fmax:
            best, best_fmax = (timing, placed), fmax
        if timing.met or best_fmax < (1 - MAX_RETRY_GAIN / 2**attempt) * mhz:
            break
    if not best:
        raise BuildError("{}. If the design is too large, use fewer {}.", failure, Option("lanes"))
    return best


class OpenFlow(Flow):
    """Each step works in the given directory, and leaves its log there."""

    @cached_property
    def toolchain(self) -> Toolchain:
        toolchain: Toolchain = self.board.create_toolchain(self.progress)
        return toolchain

    def find_tool_versions(self) -> dict[str, str]:
        back_end = {} if self.synth_only else self.toolchain.find_tool_versions()
        return get_synthesis_versions() | back_end

    def list_outputs(self, directory: Path) -> list[Path]:
        names = [NETLIST_FILE] if self.synth_only else self.toolchain.output_files
        return [directory / name for name in names]

    def run_synthesis(self, top: Any, mhz: float, directory: Path, *polls: PollCallback) -> Report:
        self.progress(f"Synthesising for {mhz:.4g} MHz")
        netlist = synthesise_circuit(top, self.toolchain, directory, *polls)
        resources = count_resources(netlist, self.toolchain)
        require_fit(resources, self.board)
        return Report(
            design=TOP,
            board=self.board.name,
            part=self.board.part,
            toolchain="open",
            stage="synthesised",
            processor=self.board.has_processor and not self.sensor,
            tools=self.find_tool_versions(),
            resources=resources,
            timing=Timing(clock_mhz=mhz),
        )

    def run_implementation(self, report: Report, directory: Path, *polls: PollCallback) -> Report:
        """Place and route the netlist that ``run_synthesis`` wrote and reported."""
        cell_count = int((report.resources.lut or 0) + (report.resources.ff or 0))
        timing, routed = retry_place_and_route(
            self.toolchain, directory, report.timing.clock_mhz or 0, cell_count, self.seed, *polls
        )
        return replace(
            report,
            stage="routed",
            resources=count_resources(routed, self.toolchain),
            timing=timing,
            placement=extract_placement(routed, self.toolchain),
        )

    def run(self, design: Design, clock_mhz: float, directory: Path, poll: PollCallback) -> Report:
        clock_hz, cells = round(clock_mhz * 1e6), self.toolchain.cell_library
        if self.sensor:
            top, check = self.sensor, self.sensor.make_netlist_check()
        else:
            top = self.toolchain.create_top(design, clock_hz)
            check = partial(check_netlist, design=design, clock_hz=clock_hz, cells=cells)
        report = self.run_synthesis(top, clock_mhz, directory, poll)
        log = directory / "netlist_check.log"
        with run_in_background("the netlist check", log, check, directory / NETLIST_FILE) as call:
            if not self.synth_only:
                report = self.run_implementation(report, directory, poll, call.raise_if_failed)
            if report.timing.met is False:
                return report
            self.progress("Checking the netlist against the model")
            activity = call.wait_for_result()
        if not self.synth_only:
            self.toolchain.pack_bitstream(directory)
        return replace(report, power=estimate_power(report, activity))


def implement_circuit(
    top: Any, board: Board, clock_mhz: float, directory: Path, progress: Progress = lambda _: None
) -> Report:
    """Synthesise, place and route any circuit, for comparison with a core.

    Missed timing is reported and raises no error. Power is estimated for typical switching.
    """
    directory = directory.absolute()
    directory.mkdir(parents=True, exist_ok=True)
    flow = OpenFlow(board, progress)
    report = flow.run_implementation(flow.run_synthesis(top, clock_mhz, directory), directory)
    return replace(report, power=estimate_power(report))
