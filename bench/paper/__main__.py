"""Rebuild the tables and figures of the intESN paper."""

import argparse
import importlib
import json
import sys
from pathlib import Path
from typing import cast

from rich.console import Console
from rich.table import Table

from bench.paper.experiment import Experiment, Options, Row, print_progress
from intesn.errors import InputError, IntesnError
from intesn.files import write_file_atomically

SOFTWARE = (
    "recall",
    "images",
    "classification",
    "overfitting",
    "generators",
    "forgetting",
    "force",
)
CIRCUITS = ("rtl", "hardware", "bitstreams")


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.paper", description=__doc__)
    add = parser.add_argument
    add("experiment", nargs="?", choices=SOFTWARE + CIRCUITS, help="default: all of them")
    add("--quick", action="store_true", help="few seeds, and only the software experiments")
    add("--seeds", type=int, metavar="COUNT", help="seeds for each result, in place of the default")
    add("--json", action="store_true", help="print the rows as JSON instead of tables")
    add("--out", type=Path, default=Path("fpga/paper"), metavar="DIR", help="default: %(default)s")
    add("--redraw", action="store_true", help="use the rows saved in DIR instead of running")
    arguments = parser.parse_args(argv)
    if arguments.seeds is not None and arguments.seeds < 1:
        parser.error(f"--seeds must be at least 1, not {arguments.seeds}")
    return arguments


def run_experiment(name: str, options: Options, *, redraw: bool, tables: bool) -> list[Row]:
    """Run one experiment, and write its rows and its plots to ``options.out``."""
    experiment = cast(Experiment, importlib.import_module(f"bench.paper.{name}"))
    rows_path = options.out / f"{name}.json"
    options.out.mkdir(parents=True, exist_ok=True)
    if not redraw:
        measured = [{"experiment": name, **row} for row in experiment.run(options)]
        with write_file_atomically(rows_path) as temporary_path:
            temporary_path.write_text(json.dumps(measured, allow_nan=False))
    elif not rows_path.exists():
        raise InputError(f"{rows_path} does not exist; run this experiment without --redraw")
    rows: list[Row] = json.loads(rows_path.read_text())
    successful_rows = [row for row in rows if "error" not in row]
    if successful_rows:
        for stem, figure in experiment.plot_figures(successful_rows).items():
            figure.savefig(options.out / f"{stem}.png", dpi=100)
            print_progress(f"wrote {options.out / stem}.png")
        if tables:
            print_table(
                str(experiment.__doc__).splitlines()[0], experiment.COLUMNS, successful_rows
            )
    return rows


def print_table(title: str, columns: tuple[str, ...], rows: list[Row]) -> None:
    table = Table(*columns, title=title, title_justify="left")
    for row in rows:
        table.add_row(*(_format_cell(row.get(column)) for column in columns))
    # The console is wider than any table, so that no number is truncated.
    Console(width=200, markup=False).print(table)


def _format_cell(value: object) -> str:
    if isinstance(value, list):
        return " ".join(f"{item:5.2f}" for item in value)
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= value < 1e9 else f"{value:.4g}"
    return "" if value is None else str(value)


def main(argv: list[str] | None = None) -> int:
    arguments = parse_arguments(argv)
    options = Options(arguments.out, arguments.quick, arguments.seeds)
    all_names = SOFTWARE if options.quick else SOFTWARE + CIRCUITS
    rows: list[Row] = []
    for name in [arguments.experiment] if arguments.experiment else all_names:
        try:
            rows += run_experiment(
                name, options, redraw=arguments.redraw, tables=not arguments.json
            )
        except (IntesnError, OSError) as error:
            rows.append({"experiment": name, "error": str(error)})
    if arguments.json:
        print(json.dumps(rows))
    failures = [row for row in rows if "error" in row]
    for row in failures:
        print_progress(f"error: {row['experiment']}: {row['error']}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
