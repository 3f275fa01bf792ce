"""Parsing ``report_utilization``, flat and with ``-hierarchical``, and ``report_power``.

The power report also counts resources and lists the clock constraints.
"""

from intesn.platforms.reports.report import FABRIC_PARTS, Power
from intesn.platforms.reports.resources import Resources, Usage
from intesn.platforms.reports.vivado.document import Document, Row

# The names in 7-series, UltraScale and Versal reports.
_SITE_TYPES = {
    "lut": ("Slice LUTs", "CLB LUTs"),
    "ff": ("Slice Registers", "CLB Registers", "Registers"),
    "bram36": ("Block RAM Tile",),
    "dsp": ("DSPs", "DSP Slices"),
}
PROCESSORS = ("PS7", "PS8", "PS9")
_POWER_PARTS = {
    "Slice Logic": "logic",
    "CLB Logic": "logic",
    "Block RAM": "bram",
    "DSPs": "dsp",
    "I/O": "io",
    **dict.fromkeys(PROCESSORS, "ps"),
}
_WATTS_PER_UNIT = {"W": 1.0, "mW": 1e-3}


def read_flat(document: Document) -> Resources:
    # A star marks a count that implementation may still change.
    rows = {
        row["Site Type"].strip(" *"): row
        for row in reversed(document.parse_boxed_rows("Site Type"))
    }
    used, available = {}, {}
    for kind, names in _SITE_TYPES.items():
        row = next((rows[name] for name in names if name in rows), None)
        if row is None:
            raise document.make_error(f"has no row {names[0]!r}")
        used[kind] = document.parse_number(row, "Used")
        available[kind] = document.parse_optional_number(row, "Available")
    return Resources(**used, available=Usage(**available), share=Usage(), modules={})


def has_processor(document: Document) -> bool | None:
    """Return None if the flat report was written without its table of primitives."""
    names = {row["Ref Name"].strip() for row in document.parse_boxed_rows("Ref Name")}
    return not names.isdisjoint(PROCESSORS) if names else None


def read_hierarchy(document: Document) -> Resources:
    rows = document.parse_boxed_rows("Instance")
    document.require_intact(rows, "its table has no rows")
    top, *instances = rows
    modules = {}
    parents: list[tuple[int, str]] = []
    for row in instances:
        name = row["Instance"].strip()
        if name.startswith("("):  # The parent's own cells, which its total includes.
            continue
        indent = row["Instance"].index(name)
        parents = [*(parent for parent in parents if parent[0] < indent), (indent, name)]
        modules["/".join(name for _, name in parents)] = _parse_usage(document, row)
    return Resources(**vars(_parse_usage(document, top)), modules=modules)


def _parse_usage(document: Document, row: Row) -> Usage:
    dsp = next((heading for heading in row if heading.startswith("DSP")), "DSP Blocks")
    return Usage(
        lut=document.parse_number(row, "Total LUTs"),
        ff=document.parse_number(row, "FFs"),
        bram36=document.parse_number(row, "RAMB36") + document.parse_number(row, "RAMB18") / 2,
        dsp=document.parse_number(row, dsp),
    )


def read_power(document: Document) -> Power:
    summary = {row[0].strip(): row[1].strip() for row in document.boxed_tables[0] if len(row) == 2}
    parts = {
        _POWER_PARTS.get(name, name.lower()): _parse_watts(document, row, "Power")
        for name, row in _parse_components(document).items()
        if not name.startswith(" ") and name not in ("Static Power", "Total")
    }
    note = f"Vivado's confidence: {summary.get('Confidence Level', 'not given').lower()}."
    if summary.get("Simulation Activity File", "---") == "---":
        note += " No simulated activity."
    if any("exceeded" in value for value in summary.values()):
        note += " Junction temperature exceeded."
    return Power(
        total_w=_parse_watts(document, summary, "Total On-Chip Power"),
        static_w=_parse_watts(document, summary, "Device Static"),
        dynamic_w=_parse_watts(document, summary, "Dynamic"),
        ps_w=parts.get("ps"),
        fabric_w=round(sum(parts.get(part, 0) for part in FABRIC_PARTS), 9),
        source="vivado",
        parts_w=parts,
        note=note,
    )


def read_resources(document: Document) -> Resources:
    """Read a power report's counts. It omits unused resources, so a missing row means zero."""
    rows = {name.strip(): row for name, row in _parse_components(document).items()}
    names = {"lut": "LUT as Logic", "ff": "Register", "bram36": "Block RAM", "dsp": "DSPs"}
    used = dict.fromkeys(names, 0.0)
    available = {}
    for kind, name in names.items():
        if name in rows:
            used[kind] = document.parse_number(rows[name], "Used")
            available[kind] = document.parse_optional_number(rows[name], "Available")
    lut_rows = (row for name, row in rows.items() if "LUT as" in name)
    used["lut"] = sum(document.parse_number(row, "Used") for row in lut_rows)
    return Resources(**used, available=Usage(**available), share=Usage(), modules={})


def read_clock_mhz(document: Document) -> float | None:
    """Return None for several clocks, since a power report does not say which is the main one."""
    periods = {
        document.parse_number(row, "Constraint (ns)") for row in document.parse_boxed_rows("Clock")
    }
    return round(1e3 / min(periods), 3) if len(periods) == 1 and min(periods) > 0 else None


def _parse_components(document: Document) -> dict[str, Row]:
    """Return the on-chip components by name. The name of a subcomponent starts with spaces."""
    rows = {row["On-Chip"][1:].rstrip(): row for row in document.parse_boxed_rows("On-Chip")}
    document.require_intact("Total" in rows, "it has no table of on-chip components")
    return rows


def _parse_watts(document: Document, row: Row, name: str) -> float:
    unit = next((unit for unit in _WATTS_PER_UNIT if f"{name} ({unit})" in row), "W")
    column = f"{name} ({unit})"
    if row.get(column, "").strip().startswith("<"):
        # "<0.001" is read as the midpoint of its range.
        return (
            document.parse_number({column: row[column].strip()[1:]}, column)
            / 2
            * _WATTS_PER_UNIT[unit]
        )
    return round(document.parse_number(row, column) * _WATTS_PER_UNIT[unit], 9)
