"""The header and the two kinds of table that all of Vivado's reports are made of."""

import re
from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from intesn.errors import InputError
from intesn.platforms.reports.report import Stage

Row = dict[str, str]

_KINDS_BY_TITLE = {
    "Utilization Design Information": "utilisation",
    "Timing Summary Report": "timing",
    "Timing Report": "paths",
    "Power Report": "power",
}
_STAGES: dict[str, Stage] = {
    "synth": "synthesised",
    "rout": "routed",
    "place": "placed",
    "opt": "synthesised",
}
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_HEADER_CHARS = 1 << 15
# An annotation may follow a number: "18.598 (Junction temp exceeded!)", "120(0.23%)", "12*".
_NUMBER = re.compile(r"(-?\d{1,12}(?:\.\d+)?)\*? *(?:\(.*\))?")


@dataclass(frozen=True)
class Document:
    """One report. A file holds several if Vivado was told to append."""

    path: Path
    text: str

    def make_error(self, problem: str) -> InputError:
        return InputError(f"{self.path} {problem}; write the report again in Vivado")

    def require_intact(self, condition: object, symptom: str) -> None:
        if not condition:
            raise self.make_error(f"is truncated or damaged: {symptom}")

    @cached_property
    def header(self) -> Row:
        lines = re.findall(r"^\| (\w[\w ]{0,24}): (.*)", self.text[:_HEADER_CHARS], re.MULTILINE)
        return {key.strip(): value.strip() for key, value in reversed(lines)}

    @cached_property
    def kind(self) -> str | None:
        """One of ``utilisation``, ``hierarchy``, ``timing``, ``paths``, ``power`` or None."""
        lines = [line.strip() for line in self.text[:_HEADER_CHARS].splitlines()]
        kind = next((_KINDS_BY_TITLE[line] for line in lines if line in _KINDS_BY_TITLE), None)
        if kind == "utilisation" and "1. Utilization by Hierarchy" in lines:
            return "hierarchy"
        return kind

    @property
    def stage(self) -> Stage | None:
        state = self.header.get("Design State", "").lower()
        return next((stage for word, stage in _STAGES.items() if word in state), None)

    @property
    def timestamp(self) -> datetime:
        # Vivado writes English months whatever the locale.
        try:
            _, month, day, time, year = self.header["Date"].split()
            numeric = f"{year} {_MONTHS.index(month) + 1} {day} {time}"
            return datetime.strptime(numeric, "%Y %m %d %H:%M:%S")
        except (KeyError, ValueError):
            return datetime.min

    def parse_number(self, row: Row, column: str) -> float:
        match = _NUMBER.fullmatch(row.get(column, "").strip())
        if match is None:
            text = repr(row[column].strip()[:40]) if column in row else "nothing"
            raise self.make_error(f"has {text} where a number for {column!r} should be")
        return float(match[1])

    def parse_optional_number(self, row: Row, column: str) -> float | None:
        is_absent = row.get(column, "").strip() in ("", "NA", "---", "inf")
        return None if is_absent else self.parse_number(row, column)

    @cached_property
    def boxed_tables(self) -> list[list[list[str]]]:
        """The cells of each ``+---+`` table. Their leading spaces show nesting, and are kept."""
        contents = re.search(r"^Table of Contents *\n-+ *\n((?:\d.*\n)+)\s*\n", self.text, re.M)
        if contents is None:
            raise self.make_error("is truncated or damaged: it has no table of contents")
        body = self.text[contents.end() :]
        lines = {line.strip() for line in body.splitlines()}
        sections = [section.strip() for section in contents[1].splitlines()]
        for section in sections:
            self.require_intact(section in lines, f"section {section!r} is missing")
        self.require_intact("\n+-" in body.rpartition(sections[-1])[2], "its last section is empty")
        boxed_tables = []
        for box in re.findall(r"^\+-.*(?:\n[+|].*)*", body, re.MULTILINE):
            border, *rest = (line.rstrip() for line in box.splitlines())
            self.require_intact(rest and rest[-1] == border, "a table is not closed")
            boxed_tables.append([line.split("|")[1:-1] for line in rest if line.startswith("|")])
        return boxed_tables

    def parse_boxed_rows(self, first_heading: str) -> list[Row]:
        """Return the rows of every ``+---+`` table with this first column, by column heading."""
        rows = []
        for headings, *cells in filter(None, self.boxed_tables):
            headings = [heading.strip() for heading in headings]
            if headings[:1] == [first_heading]:
                self.require_intact(set(map(len, cells)) <= {len(headings)}, "a row is incomplete")
                rows += [dict(zip(headings, row, strict=True)) for row in cells]
        return rows

    def parse_ruled_rows(self, section: str) -> list[Row]:
        """Return the rows of a timing section's table, whose columns are underlined with dashes."""
        _, heading, after = self.text.partition(f"\n| {section}")
        self.require_intact(heading, f"section {section!r} is missing")
        body = after.partition("\n\n---")[0] + "\n"
        table = re.search(r"^(.*)\n( *-+(?: +-+)+) *\n((?:.*\S.*\n)*)", body, re.MULTILINE)
        if table is None:
            return []
        starts = [dashes.start() for dashes in re.finditer("-+", table[2])]
        headings = _split_cells(table[1], starts)
        lines = table[3].splitlines()
        return [dict(zip(headings, _split_cells(line, starts), strict=True)) for line in lines]


def _split_cells(line: str, starts: list[int]) -> list[str]:
    """Assign each word to the column in which it ends. Cells may be blank or right-aligned."""
    words: list[list[str]] = [[] for _ in starts]
    for word in re.finditer(r"\S+", line):
        words[max(bisect_left(starts, word.end()) - 1, 0)].append(word[0])
    return [" ".join(cell) for cell in words]
