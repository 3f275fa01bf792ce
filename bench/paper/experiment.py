"""The options and the protocol of an experiment, and shared plotting functions."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from matplotlib.figure import Figure

from intesn.errors import IntesnError

Row = dict[str, Any]

# Each network has one colour in every plot, from a palette that is safe for colour blindness.
COLOURS = {
    "esn": "#0072B2",
    "ring": "#56B4E9",
    "intesn": "#D55E00",
    "intesn-large": "#E69F00",
    "default": "#009E73",
}
LABELS = {
    "esn": "ESN",
    "ring": "Ring ESN",
    "intesn": "intESN",
    "intesn-large": "intESN-large",
    "default": "Our default",
}


@dataclass(frozen=True)
class Options:
    out: Path
    quick: bool = False
    seeds: int | None = None

    def iter_seeds(self, label: str, *, full: int, quick: int) -> Iterator[int]:
        """Print a line of progress, and iterate over the seeds to run."""
        count = self.seeds or (quick if self.quick else full)
        print_progress(f"{label}: {count} seed{'s' * (count > 1)}")
        return iter(range(count))


class Experiment(Protocol):
    """An experiment's module. ``COLUMNS`` names the keys of a row that the terminal shows."""

    COLUMNS: tuple[str, ...]

    def run(self, options: Options) -> list[Row]: ...

    def plot_figures(self, rows: list[Row]) -> dict[str, Figure]: ...


def print_progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def try_measurement(label: str, measure: Callable[[], Row]) -> Row:
    """Return ``measure()``, or an error row if it fails, so that the other rows still run."""
    print_progress(label)
    try:
        return measure()
    except IntesnError as error:
        return {"error": f"{label}: {error}"}


def select_rows(rows: list[Row], **criteria: object) -> list[Row]:
    return [row for row in rows if all(row.get(key) == value for key, value in criteria.items())]


def create_panels(
    row_count: int, column_count: int, size: tuple[float, float], **options: Any
) -> tuple[Figure, Any]:
    """Return a figure of ``size`` inches, and its axes as a flat array."""
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots(row_count, column_count, squeeze=False, **options).ravel()
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def add_legend(figure: Figure) -> None:
    """Add one legend under all the panels, with each label once."""
    entries = {
        label: handle
        for panel in figure.axes
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        entries.values(), entries.keys(), loc="outside lower center", ncols=5, frameon=False
    )
