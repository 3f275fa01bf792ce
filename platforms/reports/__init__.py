"""Resource, timing and power reports as Python objects. Imports neither numpy nor Amaranth."""

from intesn.activity import Activity
from intesn.platforms.reports.file import read_report, to_row, write_report
from intesn.platforms.reports.page import write_page
from intesn.platforms.reports.power import estimate_power
from intesn.platforms.reports.report import (
    Clock,
    CriticalPath,
    ModelSummary,
    Power,
    Report,
    SensorSummary,
    Throughput,
    Timing,
)
from intesn.platforms.reports.resources import Placement, Resources, Usage
from intesn.platforms.reports.terminal import print_reports

__all__ = [
    "Activity",
    "Clock",
    "CriticalPath",
    "ModelSummary",
    "Placement",
    "Power",
    "Report",
    "Resources",
    "SensorSummary",
    "Throughput",
    "Timing",
    "Usage",
    "estimate_power",
    "print_reports",
    "read_report",
    "to_row",
    "write_page",
    "write_report",
]
