"""``intesn report``."""

import argparse
import sys
from dataclasses import asdict, replace
from pathlib import Path

from intesn.cli.data_options import check_outputs
from intesn.errors import InputError
from intesn.files import REPORT_KIND


def add_format_options(parser: argparse.ArgumentParser) -> None:
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON instead of the table")
    formats.add_argument("--csv", action="store_true", help="print CSV instead of the table")


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a build directory, its report.json, a directory of Vivado reports, or one report",
    )
    add_format_options(parser)
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write one build's page")
    parser.add_argument("--estimate", action="store_true", help="replace Vivado's power by ours")


def run(arguments: argparse.Namespace) -> None:
    from intesn.platforms.reports import estimate_power, print_reports, read_report, write_page
    from intesn.platforms.reports.file import to_json, to_row, write_csv

    paths = arguments.paths
    if arguments.html and len(paths) > 1:
        raise InputError("--html takes one build; run it once for each")
    if arguments.html and arguments.html.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--html would overwrite {arguments.html}; give a name ending in .html")
    if arguments.html:
        check_outputs([(arguments.html, REPORT_KIND, None)], [])
    # A file name need not be valid Unicode, but JSON must be.
    reports = {path.encode(errors="replace").decode(): read_report(path) for path in paths}
    if arguments.estimate:
        for name, report in reports.items():
            reports[name] = replace(report, power=estimate_power(report))
    name, first = next(iter(reports.items()))
    if arguments.html:
        write_page(first, arguments.html, title=name)
    if arguments.json:
        entries = [{"path": name, **asdict(report)} for name, report in reports.items()]
        sys.stdout.write(to_json(entries if len(paths) > 1 else first))
    elif arguments.csv:
        write_csv([{"path": name, **to_row(reports[name])} for name in reports], sys.stdout)
    else:
        print_reports(reports)
