"""The hardware results of Kleyko et al., "Integer Echo State Networks", Tables II to V."""

from collections.abc import Iterable

from intesn.platforms.reports.report import Power, Report, Throughput, Timing
from intesn.platforms.reports.resources import Resources

# By neuron count: LUTs, flip-flops, block RAM tiles, DSPs and watts.
_PUBLISHED_RESULTS = {
    100: (4577, 5488, 7.5, 5, 1.59),
    200: (4602, 5492, 11.5, 6, 1.60),
    300: (4671, 5497, 12.5, 6, 1.60),
}
_PROCESSOR_W = 1.53
_TIMING = Timing(clock_mhz=100)
# Table IV gives cycle counts for one size only.
_CYCLES_BY_SIZE, _PIPELINED_CYCLES = {300: 148_241}, 2_856
PAPER_NOTE = (
    "The paper's figures are quoted; its steps and energy follow from its cycles and power.\n"
    "Its pipelined design is an HLS estimate. Its power seems to leave out static power."
)


def _get_benchmark_size(report: Report) -> int | None:
    model = report.model
    if model and (model.task, model.kappa, model.outputs, model.heads) == ("recall", 3, 27, 1):
        return model.neurons
    return None


def make_paper_reports(builds: Iterable[Report]) -> dict[str, Report]:
    """Return the paper's designs of the same sizes as the recall benchmarks among ``builds``."""
    sizes = {_get_benchmark_size(report) for report in builds}
    reports = {}
    for neurons, (lut, ff, bram36, dsp, watts) in _PUBLISHED_RESULTS.items():
        if neurons in sizes:
            reports[f"Paper, N={neurons}"] = Report(
                board="zedboard",
                resources=Resources(lut=lut, ff=ff, bram36=bram36, dsp=dsp),
                timing=_TIMING,
                throughput=Throughput(cycles_per_step=_CYCLES_BY_SIZE.get(neurons)),
                power=Power(total_w=watts, ps_w=_PROCESSOR_W),
            )
    if sizes & _CYCLES_BY_SIZE.keys():
        cycles = Throughput(cycles_per_step=_PIPELINED_CYCLES)
        reports["Paper, pipelined"] = Report(timing=_TIMING, throughput=cycles)
    return reports
