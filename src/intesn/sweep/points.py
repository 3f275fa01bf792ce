"""The designs of a sweep, and their Pareto front."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import ge
from pathlib import Path
from typing import Any

from intesn.platforms.reports import ModelSummary, Report, to_row


@dataclass(frozen=True, kw_only=True)
class Point:
    """One design.

    Attributes:
        model_file: The trained model, in the cache.
        problem: The reason why the design cannot be built. ``report`` then holds only the model.
    """

    model_file: Path
    report: Report
    problem: str | None = None

    @property
    def model(self) -> ModelSummary:
        assert self.report.model
        return self.report.model


@dataclass(frozen=True)
class Objective:
    label: str
    get_value: Callable[[Point], float | None]
    sign: int  # 1 to maximise, -1 to minimise.

    def compute_score(self, point: Point) -> float:
        return self.sign * (self.get_value(point) or 0)


ACCURACY = Objective("Held-out accuracy", lambda point: point.model.accuracy, 1)
AUROC = Objective("Held-out AUROC", lambda point: point.model.auroc, 1)
NRMSE = Objective("Held-out NRMSE", lambda point: point.model.nrmse, -1)
COSTS = (
    Objective("LUTs", lambda point: point.report.resources.lut, -1),
    Objective("Steps/s", lambda point: point.report.throughput.steps_per_s, 1),
    Objective(
        "Joules per step, without the processor",
        lambda point: point.report.power.energy_per_step_no_ps_j,
        -1,
    ),
)


def pareto_front(
    points: Sequence[Point], objectives: Sequence[Objective] = (ACCURACY, AUROC, NRMSE, *COSTS)
) -> list[Point]:
    """Return the buildable points that no other point dominates in ``objectives``."""
    buildable = [point for point in points if point.problem is None]
    scores = [[objective.compute_score(point) for objective in objectives] for point in buildable]
    return [
        point
        for point, score in zip(buildable, scores, strict=True)
        if not any(other != score and all(map(ge, other, score)) for other in scores)
    ]


def to_rows(points: Sequence[Point]) -> list[dict[str, Any]]:
    """Return flat rows for JSON, CSV and data frames."""
    front = set(map(id, pareto_front(points)))
    return [
        to_row(point.report)
        | {
            "pareto": id(point) in front,
            "problem": point.problem,
            "model_file": str(point.model_file),
        }
        for point in points
    ]
