"""Parsing ``report_timing_summary``, and the bare list of paths that ``report_timing`` writes."""

import re

from intesn.platforms.reports.report import Clock, CriticalPath, Timing
from intesn.platforms.reports.vivado.document import Document, Row

_NS = r"(-?\d{1,12}\.\d+)ns"
_SETUP_PATH = re.compile(
    rf"^Slack \((?:MET|VIOLATED)\) *: *{_NS} +\(required time - arrival time\)(.*\n(?:.*\S.*\n)*)",
    re.MULTILINE,
)
_PATH_TABLES = ("Intra Clock Table", "Inter Clock Table", "Other Path Groups Table")


def read_summary(document: Document) -> Timing:
    summary = document.parse_ruled_rows("Design Timing Summary")
    document.require_intact(len(summary) == 1, "its design timing summary is missing")
    columns = "WNS(ns)", "WHS(ns)", "WPWS(ns)"
    setup, hold, pulse = (document.parse_optional_number(summary[0], name) for name in columns)
    intra_rows, inter_rows, other = map(document.parse_ruled_rows, _PATH_TABLES)
    if "-no_detailed_paths" not in document.header.get("Command", ""):
        _check_details(document, group_count=len(intra_rows + inter_rows + other))
    clocks = _parse_clocks(document, intra_rows)
    main_clock = max(clocks, key=lambda clock: clock.loads, default=None)
    # A report of setup alone cannot say that timing is met, only that it is not.
    has_failed = any(slack is not None and slack < 0 for slack in (setup, hold, pulse))
    has_failed |= "\nTiming constraints are not met" in document.text
    fmax = _compute_fmax(document, main_clock, intra_rows + other) if main_clock else None
    if main_clock and fmax and setup is not None and setup < 0 and fmax >= main_clock.mhz:
        fmax = None  # Another clock fails, so the design would not run at this frequency.
    return Timing(
        clock_mhz=main_clock.mhz if main_clock else None,
        fmax_mhz=fmax,
        wns_ns=setup,
        whs_ns=hold,
        met=False if has_failed else None if None in (setup, hold) else True,
        critical_path=_parse_worst_path(document)[0],
        clocks=clocks,
    )


def read_paths(document: Document) -> Timing:
    """Read a list of paths. It may be partial, so it gives no slack for the whole design."""
    document.require_intact(re.search("^Slack|No timing paths", document.text, re.M), "it is blank")
    _check_last_path(document)
    path, period_ns = _parse_worst_path(document)
    return Timing(
        clock_mhz=round(1e3 / period_ns, 3) if period_ns else None,
        met=False if "\nSlack (VIOLATED)" in document.text else None,
        critical_path=path,
    )


def _check_details(document: Document, group_count: int) -> None:
    _, marker, details = document.text.partition("\n| Timing Details")
    document.require_intact(marker, "section 'Timing Details' is missing")
    blocks = details.split("\nFrom Clock:")[1:]
    document.require_intact(len(blocks) >= group_count, "some clocks have no details")
    for block in blocks:
        document.require_intact(re.search("Failing|Slack", block), "a clock's details are blank")
        for check, heading in ("Setup", "Max Delay"), ("Hold", "Min Delay"), ("PW", "Pulse Width"):
            is_announced = re.search(rf"^{check} *: +\d+ +Failing", block, re.MULTILINE)
            document.require_intact(
                not is_announced or heading in block, f"it lacks {check} details"
            )
    _check_last_path(document)


def _check_last_path(document: Document) -> None:
    document.require_intact(document.text.endswith("\n"), "it ends in the middle of a line")
    for opening, continuation in ("Delay Paths\n", "\nSlack"), ("\nSlack (", "  slack  "):
        _, marker, rest = document.text.rpartition(opening)
        document.require_intact(not marker or continuation in rest, "a path is incomplete")


def _parse_clocks(document: Document, intra_rows: list[Row]) -> tuple[Clock, ...]:
    # Each clock pin has a pulse-width check. A report without those still counts path endpoints.
    loads = {
        row.get("Clock"): document.parse_optional_number(row, "TPWS Total Endpoints")
        or document.parse_optional_number(row, "TNS Total Endpoints")
        for row in intra_rows
    }
    return tuple(
        Clock(
            name=row.get("Clock", ""),
            mhz=document.parse_number(row, "Frequency(MHz)"),
            loads=int(loads.get(row.get("Clock")) or 0),
        )
        for row in document.parse_ruled_rows("Clock Summary")
    )


def _compute_fmax(document: Document, clock: Clock, rows: list[Row]) -> float | None:
    """Use only the paths that start and end at ``clock``, since no others scale with it alone."""
    slacks = [
        document.parse_optional_number(row, "WNS(ns)")
        for row in rows
        if row.get("Clock") == clock.name
        or row.get("From Clock") == row.get("To Clock") == clock.name
    ]
    slack = min((slack for slack in slacks if slack is not None), default=None)
    if slack is None or clock.mhz <= 0 or slack >= 1e3 / clock.mhz:
        return None
    return round(1e3 / (1e3 / clock.mhz - slack), 3)


def _parse_worst_path(document: Document) -> tuple[CriticalPath | None, float | None]:
    """Return the path with the least setup slack, and the period of its capturing clock."""
    # Ignored and unconstrained paths are listed after the timed ones.
    timed = re.split(r"^\| (?:User Ignored|Unconstrained) Paths", document.text, flags=re.M)[0]
    paths = _SETUP_PATH.findall(timed)
    if not paths:
        return None, None
    slack, text = min(paths, key=lambda path: float(path[0]))
    ends = re.findall(r"^ +(?:Source|Destination): +(\S+)", text, re.MULTILINE)
    delay = re.search(rf"Data Path Delay: +{_NS}(?: +\(logic {_NS} \S+ +route {_NS})?", text)
    if len(ends) != 2 or delay is None:
        raise document.make_error("is truncated or damaged: its worst path is incomplete")
    levels = re.search(r"Logic Levels: +(\d{1,6})", text)
    periods = re.findall(f"period={_NS}", text)
    path = CriticalPath(
        source=ends[0],
        destination=ends[1],
        delay_ns=float(delay[1]),
        logic_ns=float(delay[2]) if delay[2] else None,
        routing_ns=float(delay[3]) if delay[3] else None,
        logic_levels=int(levels[1]) if levels else None,
        slack_ns=float(slack),
    )
    return path, float(periods[-1]) if periods else None
