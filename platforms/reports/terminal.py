"""Reports as tables in the terminal."""

import sys
from collections.abc import Iterable, Mapping, Sequence

from intesn.platforms.reports import formatting
from intesn.platforms.reports.paper import PAPER_NOTE, make_paper_reports
from intesn.platforms.reports.report import Report
from intesn.safe_text import escape_control_characters

MAX_COLUMNS = 4
_SUMMARY_LABELS = (
    *formatting.RESOURCE_LABELS.values(),
    *("Clock", "Setup slack", "Timing met", "Steps/s", "Total power", "Power source"),
)


def print_table(headings: Sequence[str], sections: Iterable[Iterable[Sequence[str]]]) -> None:
    """Print rows of text, with a gap between sections. Cells are never truncated."""
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table

    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, heading in enumerate(headings):
        table.add_column(escape_control_characters(heading), justify="right" if index else "left")
    for rows in sections:
        for row in rows:
            table.add_row(*map(escape_control_characters, row))
        table.add_section()
    console = Console(width=sys.maxsize, markup=False, emoji=False, highlight=False)
    console.print(table)


def print_reports(reports: Mapping[str, Report]) -> None:
    """Print builds side by side, with the paper's results if one of them is its benchmark."""
    paper = make_paper_reports(reports.values())
    names, all_reports = [*reports, *paper], [*reports.values(), *paper.values()]
    groups = formatting.format_comparison(all_reports)
    if len(reports) > MAX_COLUMNS:
        rows = {label: cells for group in groups.values() for label, cells in group.items()}
        summary = {label: rows[label] for label in _SUMMARY_LABELS if label in rows}
        print_table(["", *summary], [zip(names, *summary.values(), strict=True)])
    else:
        sections = [[(label, *row) for label, row in group.items()] for group in groups.values()]
        print_table(["", *names], sections)
    if len(reports) == 1:
        _print_details(all_reports[0])
    if paper:
        print(f"\n{PAPER_NOTE}")


def _print_details(report: Report) -> None:
    if modules := formatting.find_main_modules(report):
        columns = formatting.format_module_rows(modules)
        print()
        print_table(["Module", *columns], [zip(modules, *columns.values(), strict=True)])
    lines = []
    if path := report.timing.critical_path:
        lines += [f"Critical path: {formatting.format_critical_path(path)}"]
        lines += [f"  from {path.source}", f"  to   {path.destination}"]
    if report.power.note:
        lines += [f"Power: {report.power.note}"]
    if report.files:
        lines += [f"Read: {', '.join(report.files)}"]
    if lines:
        print("", *map(escape_control_characters, lines), sep="\n")
