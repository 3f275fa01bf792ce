"""Named arrays, as MATLAB, HDF5, TDMS and JSON files hold them, read as series or as a table."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from intesn.data.ambiguity import AmbiguityError, Reading
from intesn.data.dataset import Dataset, Timing, Values
from intesn.data.layout import Hints, Layout
from intesn.data.missing import check_channel_count
from intesn.data.readers import mask_serial_numbers
from intesn.data.readers.arrays import (
    SERIES_KEYS,
    TARGET_KEYS,
    build_array_dataset,
    is_group_name,
    select_variables,
)
from intesn.data.schema.names import RATE_NAME
from intesn.data.schema.table import Table, convert_frame
from intesn.errors import InputError, Option, format_list, quote_value, require

Variables = dict[str, Values]
# A shorter array beside a much longer one holds settings, such as gains, and not another series.
MIN_SERIES_LENGTH = 64
MAX_READINGS = 8
# The value of the `case` option that makes each group or struct a recording.
CASE_COLUMN = "group"
# Seconds per unit, for each name of a sampling period.
_PERIOD_UNITS = {"wfincrement": 1, "xspacing": 1, "intervalms": 1e-3}
_CHANNEL_LIST_NAMES = ("name", "names", "columns", "channels", "channelnames", "chnames")


def flatten_variables(value: Any, name: str = "") -> Iterator[tuple[str, Values]]:
    """Yield the arrays and scalars of a nested structure, with dotted names such as ``log.ax``.

    A list of records gives one array per field. Items of different shapes are numbered from 1.
    """
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    elif isinstance(value, np.ndarray) and value.dtype == object:
        value = np.squeeze(value).tolist()
    if isinstance(value, list) and value:
        if all(isinstance(item, dict) for item in value):
            fields = dict.fromkeys(field for item in value for field in item)
            is_ragged = any(_count_shapes([item.get(f) for item in value]) > 1 for f in fields)
            columns = {field: [item.get(field) for item in value] for field in fields}
            value = dict(enumerate(value, 1)) if is_ragged else columns
        elif _count_shapes(value) > 1:
            value = dict(enumerate(value, 1))
    if isinstance(value, dict):
        for key, item in value.items():
            if not str(key).startswith("__"):
                yield from flatten_variables(item, f"{name}.{key}" if name else str(key))
        return
    array = np.asarray(value).squeeze()
    if array.dtype == object:
        with suppress(TypeError, ValueError):
            array = array.astype(np.float64)  # JSON's null becomes NaN.
    if array.dtype == object and all(isinstance(x, str | bytes | None) for x in array.flat):
        array = np.where(array == None, "", array).astype(str)  # noqa: E711
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8", "backslashreplace")
    if array.dtype.kind in "biufcmMU":
        yield name, np.asarray(np.char.strip(array)) if array.dtype.kind == "U" else array


def _count_shapes(items: list[Any]) -> int:
    """Return the number of different lengths among ``items``. A scalar has none."""
    return len({len(x) if isinstance(x, list) or np.asarray(x).ndim else None for x in items})


def _get_leaf(name: str) -> str:
    return re.sub(r"[\W_]", "", name.rpartition(".")[2].lower())


def _get_length(array: Values) -> int:
    return int(max(array.shape))


def convert_variables(variables: Variables, layout: Layout, hints: Hints) -> Dataset | Table:
    """Read one matrix as numpy's arrays are read, or else equally long arrays as a table."""
    arrays = {name: array for name, array in variables.items() if array.size > 1}
    arrays = {name: arrays[name] for name in select_variables(list(arrays), layout, hints)}
    numeric = [name for name in arrays if arrays[name].dtype.kind in "biufc"]
    require(numeric, "it holds no numeric vector or matrix")
    expected_names = layout.channels or hints.channel_names or ()
    column_names = set(map(mask_serial_numbers, expected_names))
    requested = [name for name in numeric if mask_serial_numbers(name) in column_names]
    largest = max(requested or numeric, key=lambda name: arrays[name].size)
    groups = _find_parallel_groups(arrays, largest)
    if len(groups) > 1 and not requested and _are_recordings(groups, variables, layout, hints):
        return _convert_groups(groups, variables, layout)

    matrix, length = arrays[largest], _get_length(arrays[largest])
    columns = {n: array for n, array in arrays.items() if length in array.shape and array.ndim < 3}
    per_case = {n: a for n, a in arrays.items() if n != largest and len(a) in matrix.shape}
    target_names = [name for name in per_case if _get_leaf(name) in TARGET_KEYS][:1]
    group_arrays = {n: a for n, a in per_case.items() if is_group_name(n, layout)}
    channel_names = _find_channel_names(variables, matrix)
    other_columns = columns.keys() - {largest, *group_arrays}
    if _get_leaf(largest) in SERIES_KEYS:
        other_columns -= set(target_names)
    is_table = other_columns or channel_names or layout.channels or layout.ignore or layout.time
    is_matrix = matrix.ndim > 2 or (matrix.ndim == 2 and not is_table)
    used = [largest, *target_names, *group_arrays] if is_matrix else list(columns)
    warnings = []
    if skipped := [name for name in numeric if name not in used]:
        warnings.append(
            f"the variables {format_list(skipped)} are left out, as their shapes differ"
        )
        if not requested:
            _check_skipped(arrays, used, skipped, layout)
    rate = _find_sample_rate(variables, used, layout)
    if is_matrix:
        targets = arrays[target_names[0]] if target_names else None
        dataset = build_array_dataset(matrix, targets, group_arrays, layout, hints)
        report = replace(dataset.report, warnings=warnings)
        return replace(dataset, timing=Timing(sample_rate=rate), report=report)
    named = dict(_iter_columns(columns, length, {largest: channel_names}))
    table = convert_frame(pd.DataFrame(_match_numbered_names(named, expected_names)))
    table.sample_rate = rate
    table.warnings.extend(warnings)
    return table


def _are_recordings(
    groups: dict[str, Variables], variables: Variables, layout: Layout, hints: Hints
) -> bool:
    """Return whether parallel groups are recordings. Only an option can decide that."""
    rates = {_find_sample_rate(variables, group, layout) for group in groups.values()}
    if (layout.case or hints.training_layout.case) == CASE_COLUMN:
        template = "its groups have different sample rates; select some with {}"
        require(len(rates) == 1, template, Option("variables"))
        return True
    if layout.variables or hints.training_layout.variables:
        return False
    readings = [Reading(f"only {quote_value(name)}", variables=(name,)) for name in groups]
    lengths = {max(map(_get_length, group.values())) for group in groups.values()}
    if len(rates) == len(lengths) == 1:
        readings.insert(0, Reading("the groups are channels", variables=tuple(groups)))
    if len(rates) == 1:
        readings.insert(0, Reading("each group is a recording", case=CASE_COLUMN))
    problem = f"the groups {format_list(groups)} hold the same variables"
    raise AmbiguityError(problem, *readings[:MAX_READINGS])


def _check_skipped(arrays: Variables, used: list[str], skipped: list[str], layout: Layout) -> None:
    """Raise an error if one of the ``skipped`` arrays is as plausible a series as those used."""
    length = max(_get_length(arrays[name]) for name in used)
    rivals: dict[int, list[str]] = defaultdict(list)
    for name in skipped:
        is_series = _get_length(arrays[name]) >= min(MIN_SERIES_LENGTH, length / 2)
        if is_series and not (arrays[used[0]].ndim > 2 and arrays[name].ndim < 2):
            rivals[_get_length(arrays[name])].append(name)
    if not rivals:
        return
    choices = [used, *(rivals[key] for key in sorted(rivals, reverse=True))][:MAX_READINGS]
    shapes = ", ".join(f"{quote_value(names[0])} is {arrays[names[0]].shape}" for names in choices)
    if layout.variables:
        raise InputError(
            "{} selects arrays that are not one series: {}", Option("variables"), shapes
        )
    readings = (Reading(f"{arrays[x[0]].shape} values", variables=tuple(x)) for x in choices)
    raise AmbiguityError(f"several arrays can be the series: {shapes}", *readings)


def _find_parallel_groups(arrays: Variables, largest: str) -> dict[str, Variables]:
    """Return the groups that have the same fields as the group of the array ``largest``."""
    groups: dict[str, Variables] = defaultdict(dict)
    for name, array in arrays.items():
        groups[_split_name(name)[0]][name] = array
    fields = {key: [_split_name(name)[1] for name in group] for key, group in groups.items()}
    expected = fields[_split_name(largest)[0]]
    return {key: group for key, group in groups.items() if key and fields[key] == expected}


def _split_name(name: str) -> tuple[str, str]:
    """Return the group and field of a variable. A numbered cell is a group of one field."""
    group, _, field = name.rpartition(".")
    return (name, "value") if field.isdecimal() else (group, field)


def _convert_groups(groups: dict[str, Variables], variables: Variables, layout: Layout) -> Table:
    """Return a table of one recording per group, with a label that is in or beside the groups."""
    labels = {name: array for name, array in variables.items() if _get_leaf(name) in TARGET_KEYS}
    frames = []
    for index, (key, group) in enumerate(groups.items()):
        length = max(map(_get_length, group.values()))
        fields = {
            _split_name(n)[1]: a for n, a in group.items() if length in a.shape and a.ndim < 3
        }
        require(fields, f"the group {quote_value(key)} holds no vector or matrix")
        frame = pd.DataFrame({CASE_COLUMN: key, **dict(_iter_columns(fields, length, {}))})
        for name, array in labels.items():
            if array.shape == (len(groups),) and name not in group:
                frame["label"] = array[index]
            elif not array.ndim and name.startswith(f"{key}."):
                frame["label"] = array.item()
        frames.append(frame)
    table = convert_frame(pd.concat(frames, ignore_index=True))
    table.sample_rate = _find_sample_rate(variables, next(iter(groups.values())), layout)
    return table


def _find_channel_names(variables: Variables, matrix: Values) -> list[str]:
    """Return the strings of a variable such as ``columns``, if there is one for each channel."""
    channel_count = matrix.size // _get_length(matrix)
    for name, array in variables.items():
        # A single `name` is a title, unless it belongs to a list of one sensor.
        is_list = array.ndim or _get_leaf(_split_name(name)[0]) in ("sensors", "channels")
        is_named = array.dtype.kind == "U" and _get_leaf(name) in _CHANNEL_LIST_NAMES and is_list
        if is_named and matrix.ndim < 3 and array.size == len({*array.flat}) == channel_count:
            return list(map(str, array.flat))
    return []


def _iter_columns(
    arrays: Variables, length: int, channel_names: Mapping[str, list[str]]
) -> Iterator[tuple[str, Values]]:
    for name, array in arrays.items():
        columns = (array if len(array) == length else array.T).reshape(length, -1).T
        check_channel_count(len(columns))
        numbered = [f"{name}({index + 1})" for index in range(len(columns))]
        names = channel_names.get(name) or (numbered if array.ndim > 1 else [name])
        for column_name, column in zip(names, columns, strict=True):
            if column.dtype.kind == "c":
                yield from {
                    f"{column_name}.re": column.real,
                    f"{column_name}.im": column.imag,
                }.items()
            else:
                yield column_name, column.astype(column.dtype.newbyteorder("="), copy=False)


def _match_numbered_names(columns: Variables, expected_names: Collection[str]) -> Variables:
    """Rename ``X105_DE`` to an expected ``X097_DE``, since both contain a recording's number."""
    expected = {mask_serial_numbers(name): name for name in expected_names}
    renamed = {expected.get(mask_serial_numbers(name), name): columns[name] for name in columns}
    return renamed if len(renamed) == len(columns) else columns


def _find_sample_rate(variables: Variables, used: Collection[str], layout: Layout) -> float | None:
    """Return the rate that a scalar states for the ``used`` arrays."""
    scalars = {
        name: float(array)
        for name, array in variables.items()
        if not array.ndim and array.dtype.kind in "iuf" and 0 < array < np.inf
    }
    rates = {name: scalars[name] for name in scalars if RATE_NAME.fullmatch(_get_leaf(name))}
    for name, period in scalars.items():
        if unit := _PERIOD_UNITS.get(_get_leaf(name)):
            rates[name] = float(f"{1 / (period * unit):.12g}")
    # A rate that belongs to a used array or its group takes precedence over a global one, and a
    # rate that belongs to an unused array never applies.
    owners = {name: _split_name(name)[0] for name in rates}
    local = [n for n in rates if any(f"{x}.".startswith(f"{owners[n]}.") for x in used)]
    rates = {n: rates[n] for n in local or [n for n in rates if owners[n] not in variables]}
    if not rates and any(_get_leaf(name) == "rate" for name in scalars):
        rates = scalars  # A bare `rate` can be a shaft speed, so every scalar is a candidate.
    if len(choices := {rate: name for name, rate in rates.items()}) < 2:
        return next(iter(choices), None)
    if layout.sample_rate:
        return layout.sample_rate
    readings = [Reading(quote_value(name), sample_rate=rate) for rate, name in choices.items()]
    raise AmbiguityError("several variables can give the sample rate", *readings[:MAX_READINGS])
