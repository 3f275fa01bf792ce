"""The ``.ts`` format of the UCR, UEA and TSER archives."""

import re
from pathlib import Path

from intesn.data.dataset import Dataset
from intesn.data.layout import Hints, Layout, TargetKind
from intesn.data.readers.archives import CaseCollector, iter_header, read_content_lines
from intesn.errors import make_line_error

_TIMESTAMPED_VALUE = re.compile(r"\([^()]*,([^(),]*)\)")


def read_ts(path: Path, layout: Layout, hints: Hints) -> Dataset:
    lines = read_content_lines(path, layout.encoding)
    header = {keyword: value.split() for _, keyword, value in iter_header(lines)}
    flags = {keyword for keyword, words in header.items() if "".join(words[:1]).lower() == "true"}

    def get_count(keyword: str) -> int | None:
        word = "".join(header.get(keyword, []))
        return int(word) if word.isdecimal() and len(word) < 12 else None

    kind = TargetKind.LABELS if "classlabel" in flags else None
    kind = TargetKind.NUMBERS if "targetlabel" in flags else kind
    channel_count = get_count("dimensions") or (1 if "univariate" in flags else None)
    cases = CaseCollector(kind, header.get("classlabel", [])[1:], channel_count)
    length = get_count("serieslength") if "equallength" in flags else None
    for line_number, text in lines:
        parts = (_TIMESTAMPED_VALUE.sub(r"\1", text) if "timestamps" in flags else text).split(":")
        if kind and (len(parts) < 2 or "," in parts[-1]):
            raise make_line_error(line_number, "the label is missing; the file may be truncated")
        label = parts.pop() if kind else ""
        step_count = len(cases.add_case(line_number, [part.split(",") for part in parts], label))
        if length not in (None, step_count):
            message = f"the case has {step_count:,} steps, but @seriesLength is {length:,}"
            raise make_line_error(line_number, message)
    return cases.build_dataset(hints)
