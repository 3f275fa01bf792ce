"""A sweep as a table and as a Pareto plot."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from intesn.files import PLOT_KIND, write_file_atomically
from intesn.numeric import ceil_div
from intesn.platforms.reports import formatting
from intesn.platforms.reports.terminal import print_table
from intesn.sweep.points import ACCURACY, AUROC, COSTS, NRMSE, Objective, Point, pareto_front

MAX_LABELS = 10
_ABBREVIATIONS = "N: neurons, k: kappa, w: weight bits, P: lanes."
_FRONT_COLOUR, _DOMINATED_COLOUR = "#444444", "#c3c8ce"


def _format_point(point: Point) -> str:
    model = point.model
    return f"N={model.neurons} k={model.kappa} w={model.weight_bits} P={model.lanes}"


def _format_cells(point: Point, on_front: bool) -> dict[str, str]:
    model, report = point.model, point.report
    return {
        "N": formatting.format_number(model.neurons),
        "Kappa": formatting.format_number(model.kappa),
        "Bits": formatting.format_number(model.weight_bits),
        "Lanes": formatting.format_number(model.lanes),
        "Accuracy": formatting.format_percent(model.accuracy),
        "AUROC": formatting.format_percent(model.auroc),
        "NRMSE": formatting.format_number(model.nrmse, decimals=5),
        "LUTs": formatting.format_number(report.resources.lut),
        "FFs": formatting.format_number(report.resources.ff),
        "BRAM": formatting.format_number(report.resources.bram36),
        "EBR": formatting.format_number(report.resources.ebr),
        "MHz": formatting.format_number(report.timing.clock_mhz, decimals=1),
        "Steps/s": formatting.format_si(report.throughput.steps_per_s),
        "Energy": formatting.format_si(report.power.energy_per_step_j, "J"),
        "No PS": formatting.format_si(report.power.energy_per_step_no_ps_j, "J"),
        "Pareto": "*" if on_front else "",
    }


def _format_caption(points: Sequence[Point]) -> str:
    if any(point.report.stage == "predicted" for point in points):
        return "Size is predicted, the clock is the target, and energy is an estimate."
    return "Size and clock are as built. Energy is an estimate."


def print_sweep(points: Sequence[Point]) -> None:
    front = set(map(id, pareto_front(points)))
    cells = (_format_cells(point, id(point) in front) for point in points)
    columns = formatting.collect_known_rows(cells)
    print_table(list(columns), [zip(*columns.values(), strict=True)])
    print("\n* Pareto-optimal in score, LUTs, speed and energy without the processor.")
    print(f"Scores are held out. {_format_caption(points)}")
    for point in points:
        if point.problem:
            print(f"{_format_point(point)}: {point.problem}")


def plot_sweep(points: Sequence[Point], path: Path) -> None:
    """Plot a panel for each cost, with a line through its Pareto front against the score."""
    from matplotlib.figure import Figure

    buildable = [point for point in points if point.problem is None]
    model = buildable[0].model
    score = ACCURACY if model.heads else NRMSE if model.auroc is None else AUROC
    costs = [cost for cost in COSTS if cost.get_value(buildable[0]) is not None]
    figure = Figure(figsize=(5 * len(costs), 5.6), layout="constrained")
    panels = figure.subplots(1, len(costs), sharey=True, squeeze=False)[0]
    for axes, cost in zip(panels, costs, strict=True):
        _draw_panel(axes, buildable, cost, score)
    panels[0].set_ylabel(score.label)
    figure.suptitle(f"{_format_caption(points)} {_ABBREVIATIONS}", size=10)
    with write_file_atomically(path, PLOT_KIND) as temporary_file:
        figure.savefig(temporary_file, dpi=130)


def _draw_panel(axes: Any, points: Sequence[Point], cost: Objective, score: Objective) -> None:
    from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter, PercentFormatter

    def get_coordinates(subset: Sequence[Point]) -> tuple[list[Any], list[Any]]:
        return list(map(cost.get_value, subset)), list(map(score.get_value, subset))

    front = pareto_front(points, (score, cost))
    front.sort(key=lambda point: cost.get_value(point) or 0)
    axes.plot(*get_coordinates(points), "o", color=_DOMINATED_COLOUR)
    axes.plot(*get_coordinates(front), ".-", color=_FRONT_COLOUR, lw=1)
    for index, point in enumerate(front[:: ceil_div(len(front), MAX_LABELS)]):
        marker, label = "osD^v"[index % 5], _format_point(point)
        axes.plot(*get_coordinates([point]), marker, color=f"C{index}", ms=8, label=label)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2, frameon=False, fontsize=9)
    axes.set(xlabel=cost.label, xscale="log")
    axes.margins(0.1)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.xaxis.set_minor_formatter(NullFormatter())
    if score is not NRMSE:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.25)
