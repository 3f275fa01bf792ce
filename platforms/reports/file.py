"""Reports in files: ``report.json``, and flat rows for CSV and data frames."""

import csv
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

import msgspec

from intesn.errors import InputError
from intesn.files import write_file_atomically
from intesn.platforms.reports.formatting import RESOURCE_LABELS
from intesn.platforms.reports.page import write_page
from intesn.platforms.reports.report import Report
from intesn.platforms.reports.vivado.directory import read_directory, read_file
from intesn.safe_text import escape_csv_cell

REPORT_FILE = "report.json"
PAGE_FILE = "report.html"
_REQUIRED_GROUPS = ("resources", "timing", "throughput", "power")
_COLUMNS_BY_GROUP = {
    "": ("design", "board", "part", "toolchain", "stage"),
    "model": ("task", "neurons", "kappa", "lanes", "weight_bits", "accuracy", "nrmse"),
    "resources": tuple(RESOURCE_LABELS),
    "timing": ("clock_mhz", "fmax_mhz", "wns_ns", "whs_ns", "met"),
    "throughput": ("cycles_per_step", "steps_per_s", "latency_ns"),
    "power": (
        *("total_w", "static_w", "dynamic_w", "ps_w", "fabric_w"),
        *("energy_per_step_j", "energy_per_step_no_ps_j", "source"),
    ),
}


def to_json(value: object) -> str:
    """Return a report, or any collection of reports, as indented JSON."""
    return msgspec.json.format(msgspec.json.encode(value)).decode() + "\n"


def write_report(report: Report, directory: str | os.PathLike[str]) -> None:
    """Write ``report.json`` and ``report.html`` into ``directory``."""
    with write_file_atomically(Path(directory, REPORT_FILE)) as temporary_file:
        temporary_file.write_text(to_json(report), encoding="utf-8")
    write_page(report, Path(directory, PAGE_FILE))


def read_report(path: str | os.PathLike[str]) -> Report:
    """Read a build's resources, timing, throughput and power, as a ``Report``.

    Args:
        path: A build directory, its ``report.json``, a directory of Vivado reports, or one report.

    >>> import intesn
    >>> from intesn.platforms.reports import Report, Timing, write_report
    >>> write_report(Report(timing=Timing(clock_mhz=200.0)), ".")  # As a build does.
    >>> intesn.read_report(".").timing.clock_mhz
    200.0
    """
    path = Path(path)
    try:
        if (path / REPORT_FILE).exists():
            path /= REPORT_FILE
        if path.is_dir():
            return read_directory(path)
        if path.suffix.lower() != ".json":
            return read_file(path)
        return _read_json(path)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged or is not a build's report: {error}") from error


def _read_json(file: Path) -> Report:
    fields = msgspec.json.decode(file.read_text(encoding="utf-8-sig"), type=dict[str, Any])
    # Every field has a default, so any JSON object would otherwise pass as an empty report.
    if missing := [group for group in _REQUIRED_GROUPS if group not in fields]:
        raise ValueError(f"it has no {missing[0]!r}")
    return msgspec.convert(fields, Report)


def to_row(report: Report) -> dict[str, Any]:
    """Return the main metrics under their JSON names. Every report gives the same keys."""
    return {
        name: getattr(getattr(report, group) if group else report, name, None)
        for group, names in _COLUMNS_BY_GROUP.items()
        for name in names
    }


def write_csv(rows: Sequence[Mapping[str, Any]], file: TextIO) -> None:
    writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    for row in rows:
        texts = {key: escape_csv_cell(cell) for key, cell in row.items() if isinstance(cell, str)}
        writer.writerow({**row, **texts})
