"""Dense ARFF files with one case per row."""

import re
from pathlib import Path

from intesn.data.dataset import Dataset
from intesn.data.layout import Hints, Layout, TargetKind
from intesn.data.readers.archives import CaseCollector, iter_header, read_content_lines
from intesn.errors import make_line_error, require

_ATTRIBUTE = re.compile(r"""('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""")
_CELL = re.compile(r"""\s*(?:'([^']*)'\s*|"([^"]*)"\s*|([^,]*)),""")


def read_arff(path: Path, layout: Layout, hints: Hints) -> Dataset:
    """Read each row's numeric attributes, or its one relational attribute, as a series."""
    lines = read_content_lines(path, layout.encoding)
    names, types, is_nested = [], [], False
    for line_number, keyword, value in iter_header(lines):
        if keyword == "attribute" and not is_nested:
            if not (match := _ATTRIBUTE.fullmatch(value)):
                raise make_line_error(line_number, "the attribute has no name")
            names.append(match[1].strip("'\"").lower())
            types.append(match[2])
            is_nested = match[2].lower() == "relational"
        is_nested = is_nested and keyword != "end"
    require(types, "it has no @attribute lines")
    named = [i for i, name in enumerate(names) if name.startswith(("target", "class", "label"))]
    nominal = [i for i, text in enumerate(types) if text.startswith("{")]
    numeric = [i for i, text in enumerate(types) if text.lower() in ("numeric", "real", "integer")]
    relational = [i for i, text in enumerate(types) if text.lower() == "relational"]
    target = (named or nominal or [-1])[-1]
    kind = None if target < 0 else TargetKind.NUMBERS if target in numeric else TargetKind.LABELS
    cases = CaseCollector(
        kind, _split_cells(types[target].strip("{}")) if target in nominal else []
    )
    for line_number, text in lines:
        if text.startswith("{"):
            message = "sparse ARFF is not supported; save the file as dense ARFF or as CSV"
            raise make_line_error(line_number, message)
        if len(cells := _split_cells(text)) != len(types):
            message = f"there are {len(cells):,} values for {len(types):,} attributes"
            raise make_line_error(line_number, message)
        if relational:
            channels = [channel.split(",") for channel in cells[relational[0]].split("\\n")]
        else:
            channels = [[cells[index] for index in numeric if index != target]]
        cases.add_case(line_number, channels, cells[target])
    return cases.build_dataset(hints)


def _split_cells(text: str) -> list[str]:
    if "'" not in text and '"' not in text:
        return text.split(",")
    return ["".join(groups) for groups in _CELL.findall(text + ",")]
