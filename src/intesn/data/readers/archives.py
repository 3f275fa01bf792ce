"""The parts that the ``.ts`` and ``.arff`` readers share: the ``@`` header and the cases."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from intesn.data.dataset import Dataset, Provenance
from intesn.data.labels import (
    MISSING_MARKERS,
    UNLABELLED_MARKERS,
    cast_object_labels,
    format_label,
    parse_float,
    parse_labels,
)
from intesn.data.layout import Hints, ReadReport, TargetKind
from intesn.data.missing import check_channel_count
from intesn.errors import InputError, format_list, make_line_error, quote_value
from intesn.numeric import Floats


def read_content_lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    """Yield the number and text of each line that is neither blank nor a comment."""
    with path.open(encoding=encoding) as file:
        for line_number, line in enumerate(file, 1):
            if (line := line.strip()) and line[0] not in "#%":
                yield line_number, line


def iter_header(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str, str]]:
    """Yield the line number, keyword and value of each ``@`` line before ``@data``."""
    for line_number, text in lines:
        if not text.startswith("@"):
            raise make_line_error(line_number, f"{quote_value(text)} comes before the @data line")
        keyword, *value = text.split(maxsplit=1)
        if keyword.lower() == "@data":
            return
        yield line_number, keyword[1:].lower(), "".join(value)
    raise InputError("it has no @data line")


def _parse_values(line_number: int, cells: list[str]) -> Floats:
    try:
        values = np.array(cells, np.float64)
    except ValueError:
        values = np.array(list(map(parse_float, cells)))
    for step in np.flatnonzero(~np.isfinite(values)):
        if cells[step].strip().lower() not in MISSING_MARKERS:
            fault = "infinite" if np.isinf(values[step]) else "not a number"
            location = f"line {line_number}, step {step + 1}"
            raise InputError(f"{location}: {quote_value(cells[step])} is {fault}; put ? for a gap")
    return values


def _normalise_label(cell: str) -> str:
    return cell.strip().casefold() if np.isnan(parse_float(cell)) else format_label(float(cell))


@dataclass
class CaseCollector:
    """Collects the cases of a file, and checks them against its header and each other."""

    target_kind: TargetKind | None
    classes: list[str]
    channel_count: int | None = None
    _series: list[Floats] = field(default_factory=list)
    _labels: list[str] = field(default_factory=list)
    _line_numbers: list[int] = field(default_factory=list)

    def add_case(self, line_number: int, channels: list[list[str]], label: str) -> Floats:
        self.channel_count = self.channel_count or len(channels)
        check_channel_count(self.channel_count)
        if len(channels) != self.channel_count:
            message = f"the case has {len(channels)} channels, not {self.channel_count}"
            raise make_line_error(line_number, message)
        if len(set(map(len, channels))) > 1:
            message = "the channels of the case differ in length; pad them with ?"
            raise make_line_error(line_number, message)
        self._series.append(np.column_stack([_parse_values(line_number, c) for c in channels]))
        self._labels.append(label.strip())
        self._line_numbers.append(line_number)
        return self._series[-1]

    def build_dataset(self, hints: Hints) -> Dataset:
        targets, line_numbers, kind = None, self._line_numbers, self.target_kind
        allowed = set(map(_normalise_label, self.classes)) | UNLABELLED_MARKERS
        if (
            kind
            and hints.needs_targets
            and {*map(_normalise_label, self._labels)} - UNLABELLED_MARKERS
        ):
            for line_number, label in zip(line_numbers, self._labels, strict=True):
                if self.classes and _normalise_label(label) not in allowed:
                    template = "label {} is not among the header's {}"
                    classes = format_list(self.classes)
                    raise make_line_error(line_number, template, quote_value(label), classes)
            labels = parse_labels(self._labels, kind, lambda index: f"line {line_numbers[index]}")
            targets = cast_object_labels(labels)
        return Dataset(
            series=self._series,
            targets=targets,
            provenance=Provenance(line_numbers=line_numbers),
            report=ReadReport(target_kind=kind),
        )
