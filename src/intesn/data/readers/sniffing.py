"""Tests on the first bytes of a file, for suffixes that do not identify its content."""

import codecs
import gzip
import re
import zlib
from collections.abc import Container
from pathlib import Path
from statistics import median_high

HEAD_BYTES = 1 << 16
SAMPLE_ROW_COUNT = 9
# About 10% of arbitrary bytes are control codes. NUL is excluded, since loggers pad text with it.
_CONTROL_BYTE = re.compile(rb"[\x01-\x08\x0e-\x1a\x1c-\x1f]")
MAX_CONTROL_FRACTION = 0.02
_NUMBER = re.compile(r"[-+($]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\D{0,5}|0x\w+")
_ARCHIVE_HEADER = re.compile(
    rb"(?im)^[ \t]*@(?:(relation|attribute)|problemname|timestamps|univariate|classlabel)\b"
)


def _read_head(path: Path) -> bytes:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        return bytes(file.read(HEAD_BYTES))


def is_binary(path: Path, encoding: str) -> bool:
    """Return whether the file is not text in any encoding that the user might name."""
    head = _read_head(path)
    is_wide_text = codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))
    if is_wide_text or head[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return False
    # Unsigned samples near mid-scale have no control codes, but they have no line ends either.
    high_count = 0 if b"\n" in head or b"\r" in head else len(re.findall(rb"[\x80-\xff]", head))
    control_count = len(_CONTROL_BYTE.findall(head))
    return max(control_count, high_count // 10) > max(4, MAX_CONTROL_FRACTION * len(head))


def has_edf_header(path: Path) -> bool:
    """Return whether the file starts with the version field of EDF, which is a padded 0."""
    return _read_head(path).startswith(b"0       ")


def detect_archive_suffix(path: Path) -> str | None:
    """Return ``.ts`` or ``.arff`` if the file has the header of that format."""
    match = _ARCHIVE_HEADER.search(_read_head(path).removeprefix(codecs.BOM_UTF8))
    return None if match is None else ".arff" if match[1] else ".ts"


def count_row_numbers(path: Path, file_names: Container[str]) -> int:
    """Return how many numbers a typical row of a text file has.

    A row that mentions one of ``file_names`` is an index entry, and counts as having none.
    """
    try:
        text = _read_head(path).replace(b"\0", b"").decode("latin-1")
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return 1  # The file counts as a recording, so that its reader reports the damage.
    lines = [line for line in text.splitlines() if line.strip(" \t,;")]
    rows = [re.split(r"""[\s,;|:="'/\\]+""", line) for line in lines[-SAMPLE_ROW_COUNT:]]
    counts = [
        sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
        * all(cell not in file_names or _NUMBER.fullmatch(cell) is not None for cell in cells)
        for cells in rows
    ]
    return median_high(counts or [0])
