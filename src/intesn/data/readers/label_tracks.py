"""Label tracks: text files beside a recording, with a start, an end and a label on each line."""

import csv
import unicodedata
from pathlib import Path

from intesn.data.labels import parse_float
from intesn.data.readers.annotations import Annotation
from intesn.errors import make_line_error, quote_value

TRACK_SUFFIXES = (".txt", ".lab", ".tsv", ".csv")
MAX_TRACK_BYTES = 1 << 22
MAX_NUMERIC_LABELS = 32


def find_label_track(audio_path: Path) -> Path | None:
    """Return the file with the stem of ``audio_path`` in which most lines are time intervals."""
    for path in map(audio_path.with_suffix, TRACK_SUFFIXES):
        if path.is_file() and path.stat().st_size <= MAX_TRACK_BYTES:
            lines = _read_lines(path, "latin-1").values()
            track = list(filter(None, map(_parse_line, lines)))
            # A sensor's log can also have two rising columns, but its third has many values.
            labels = {item.label for item in track if not any(map(str.isalpha, item.label))}
            if 2 * len(track) >= len(lines) and len(labels) <= MAX_NUMERIC_LABELS:
                return path
    return None


def read_label_track(path: Path, encoding: str) -> list[Annotation]:
    """Return the annotations. Lines before the first interval are a title or a header."""
    track = []
    for line_number, line in _read_lines(path, encoding).items():
        if annotation := _parse_line(line):
            track.append(annotation)
        elif track or _has_time(line):
            message = f"{quote_value(line)} is not a start and an end in seconds, and a label"
            raise make_line_error(line_number, message)
    return track


def _read_lines(path: Path, encoding: str) -> dict[int, str]:
    """Return the lines by number, without comments and Audacity's lines of frequency ranges."""
    text = path.read_text(encoding).removeprefix("\xef\xbb\xbf").replace("\0", "")
    lines = enumerate(unicodedata.normalize("NFC", text).split("\n"), 1)
    return {n: x for n, x in lines if x.strip(" \t,;") and not x.startswith(("\\", "# "))}


def _split_cells(line: str) -> list[str]:
    line = line.strip()
    for delimiter in "\t; ,":
        cells = next(csv.reader([line[:4096]], delimiter=delimiter, skipinitialspace=True))
        times = [cell.replace(",", ".") for cell in cells[:2]]
        if (
            len(times) == 2
            and any(parse_float(time) >= 0 for time in times)
            and "," not in cells[0][-1:]
        ):
            return times + cells[2:]
    return [line, ""]


def _has_time(line: str) -> bool:
    """Return whether a line is a faulty interval, and not a title such as ``Take 1``."""
    start, _, *words = _split_cells(line)
    return bool(words) or parse_float(start) >= 0


def _parse_line(line: str) -> Annotation | None:
    start, stop, *words = _split_cells(line)
    annotation = Annotation(
        parse_float(start), parse_float(stop), " ".join(" ".join(words).split())
    )
    return annotation if 0 <= annotation.start_s <= annotation.stop_s < float("inf") else None
