"""JSON documents and JSON Lines files. Each array of numbers is a variable."""

import json
from pathlib import Path

import numpy as np

from intesn.data.dataset import Dataset, Values
from intesn.data.file_errors import wrap_reader_errors
from intesn.data.labels import MISSING_MARKERS, parse_float
from intesn.data.layout import Hints, Layout
from intesn.data.readers.arrays import TARGET_KEYS
from intesn.data.readers.variables import convert_variables, flatten_variables
from intesn.data.schema.table import Table
from intesn.errors import InputError, quote_value


def read_json(path: Path, layout: Layout, hints: Hints) -> Dataset | Table:
    text = path.read_text(layout.encoding)
    with wrap_reader_errors("a JSON"):
        if path.suffix.lower() == ".jsonl":
            document = [json.loads(line) for line in text.split("\n") if line.strip()]
        else:
            document = json.loads(text)
        arrays = flatten_variables(document)
        variables = {name or "data": _parse_quoted_numbers(name, array) for name, array in arrays}
    return convert_variables(variables, layout, hints)


def _parse_quoted_numbers(name: str, array: Values) -> Values:
    """Convert an array of strings that are mostly numbers, unless it holds labels."""
    if array.dtype.kind != "U" or name.rpartition(".")[2].lower() in TARGET_KEYS:
        return array
    numbers = np.vectorize(parse_float, [float])(array)
    if 2 * np.isnan(numbers).sum() >= array.size:
        return array
    for text in array[np.isnan(numbers)]:
        if text.lower() not in MISSING_MARKERS:
            raise InputError(f"{quote_value(text)} in {quote_value(name)} is not a number")
    return np.asarray(numbers)
