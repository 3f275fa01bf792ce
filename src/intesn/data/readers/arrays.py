"""numpy's ``.npy`` and ``.npz`` files, and the axes of an array. Pickles are never loaded."""

import zipfile
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from intesn import limits
from intesn.data.ambiguity import AmbiguityError, Reading
from intesn.data.dataset import Dataset, Provenance, Values
from intesn.data.file_errors import check_unpacked_size, wrap_reader_errors
from intesn.data.interleaving import deinterleave
from intesn.data.labels import cast_integral_floats
from intesn.data.layout import (
    MIN_WIDE_ROW_VALUES,
    SUBJECT_NAMES,
    TALL_TABLE_RATIO,
    Hints,
    Layout,
    ReadReport,
    get_subject_rank,
)
from intesn.data.missing import check_channel_count
from intesn.errors import InputError, Option, format_list, quote_value, require

SERIES_KEYS = ("x", "data", "series", "x_train", "x_test", "arr_0")
TARGET_KEYS = ("y", "labels", "label", "targets", "target", "y_train", "y_test", "arr_1")


def read_arrays(path: Path, layout: Layout, hints: Hints) -> Dataset:
    with wrap_reader_errors("a numpy"):
        values, targets, groups = _load_arrays(path, layout, hints)
    return build_array_dataset(values, targets, groups, layout, hints)


def build_array_dataset(
    values: Values,
    targets: Values | None,
    groups: Mapping[str, Values],
    layout: Layout,
    hints: Hints,
) -> Dataset:
    """Return the series of ``values``. Each of ``groups`` with one value per case is kept."""
    if values.dtype.kind == "c" and values.ndim == 1:
        values, layout = np.column_stack([values.real, values.imag]), replace(layout, rows="steps")
    require(values.dtype.kind in "biuf", f"the series must be real numbers, not {values.dtype}")
    require(values.size, "it holds no data")
    require(
        1 <= values.ndim <= 3,
        "the series must be (time,), (time, channels), (cases, time) or (cases, time, channels), "
        f"not {values.shape}",
    )
    is_swapped = values.ndim > 1 and _should_swap_axes(values, targets, layout, hints)
    values = np.array(values.swapaxes(-1, -2) if is_swapped else values, np.float64, order="C")
    if values.ndim == 2 and _has_case_rows(values, targets, is_swapped, layout, hints):
        # A labelled (cases, time) array was prepared as a data set, so its shape is trusted.
        is_trusted = targets is not None and not hints.training_layout.interleaved
        row_layout = replace(layout, interleaved=layout.interleaved or 1) if is_trusted else layout
        values = deinterleave(values, row_layout, hints)
    if is_single := values.ndim < 3:
        values = values.reshape(1, len(values), -1)
        if values.shape[2] == 1 and (layout.interleaved or hints.training_layout.interleaved):
            values = deinterleave(values[:, :, 0], layout, hints)
    check_channel_count(values.shape[2])
    for case, step, _ in np.argwhere(np.isinf(values))[:1]:
        raise InputError(f"case {case + 1}, step {step + 1} is infinite; use NaN for a gap")
    groups = {name: array.ravel() for name, array in groups.items() if array.size == len(values)}
    layout = replace(layout, rows="steps" if is_single else "cases", swap_axes=is_swapped)
    dataset = Dataset(
        series=list(values),
        provenance=Provenance(groups={n: list(map(str, a.tolist())) for n, a in groups.items()}),
        report=ReadReport(layout=layout),
    )
    if targets is None or not hints.needs_targets:
        return dataset
    targets = _validate_targets(targets[None] if is_single else targets)
    if targets.shape[:2] == values.shape[:2] and values.shape[1] > 1:
        return replace(dataset, step_targets=list(targets))
    require(
        targets.ndim <= 2 and len(targets) == len(values) and not is_single,
        f"y has shape {targets.shape[is_single:]} for {len(values):,} series of "
        f"{values.shape[1]:,} steps; give one target per series, or one per step",
    )
    return replace(dataset, targets=targets)


def _should_swap_axes(values: Values, targets: Values | None, layout: Layout, hints: Hints) -> bool:
    row_count, column_count = map(int, values.shape[-2:])
    if layout.swap_axes or layout.rows:
        return layout.swap_axes
    if values.ndim == 2 and targets is not None and targets.ndim:
        return targets.size == column_count and len(targets) != row_count
    if values.ndim == 2 and row_count == 1:
        return bool(hints.rows_are_steps) and column_count != hints.channel_count
    if hints.channel_count:
        return hints.training_layout.swap_axes and row_count == hints.channel_count
    if values.ndim == 3 or hints.rows_are_steps:
        is_plausible = column_count > (max(row_count, MIN_WIDE_ROW_VALUES) if row_count > 1 else 1)
    else:
        min_ratio = MIN_WIDE_ROW_VALUES if row_count < MIN_WIDE_ROW_VALUES else TALL_TABLE_RATIO
        is_plausible = column_count >= min_ratio * row_count
    if not is_plausible:
        return False
    readings = [Reading(f"{row_count:,} channels of {column_count:,} steps", swap_axes=True)]
    as_steps = f"{row_count:,} steps of {column_count:,} channels"
    if values.ndim == 3:
        readings.append(Reading(as_steps, rows="cases"))
    else:
        readings.append(Reading(f"{row_count:,} cases of {column_count:,} steps", rows="cases"))
        if column_count <= limits.CHANNELS:
            readings.append(Reading(as_steps, rows="steps"))
    raise AmbiguityError(f"the axes of the {values.shape} array may be swapped", *readings)


def _has_case_rows(
    values: Values, targets: Values | None, is_swapped: bool, layout: Layout, hints: Hints
) -> bool:
    row_count, column_count = values.shape
    if layout.rows:
        return layout.rows == "cases"
    if targets is not None:
        is_per_step = targets.shape == values.shape and column_count > 1
        return is_per_step or hints.are_rows_cases(row_count, column_count, has_labels=True)
    if is_swapped:
        return False
    is_cases = hints.are_rows_cases(row_count, column_count, has_labels=False)
    if is_cases and not hints.channel_count and row_count >= TALL_TABLE_RATIO * column_count:
        raise AmbiguityError(
            f"a row of the {values.shape} array can be one time step or a whole case",
            Reading(f"{row_count:,} steps of {column_count:,} channels", rows="steps"),
            Reading(f"{row_count:,} cases of {column_count:,} steps", rows="cases"),
        )
    return is_cases


def _validate_targets(targets: Values) -> Values:
    require(
        targets.dtype.kind in "biufUS" and targets.ndim and targets.size,
        f"y must be an array of numbers or text, not {targets.dtype} of shape {targets.shape}",
    )
    if targets.ndim > 1 and targets.shape[-1] == 1:
        targets = targets[..., 0]
    if targets.dtype.kind == "S":
        return np.char.decode(targets, "utf-8", "backslashreplace")
    if targets.dtype.kind == "f":
        for index in np.argwhere(~np.isfinite(targets))[:1]:
            raise InputError(f"y{index.tolist()} is missing or infinite")
    return cast_integral_floats(targets)


def is_group_name(name: str, layout: Layout) -> bool:
    return name == layout.group or get_subject_rank(name) < len(SUBJECT_NAMES)


def select_variables(names: list[str], layout: Layout, hints: Hints) -> list[str]:
    """Return the ``names`` that the ``variables`` option selects, by name, group or glob."""
    selected = []
    for pattern in layout.variables or hints.training_layout.variables:
        dotted = pattern.strip("/").replace("/", ".")
        prefixes = (f"{pattern}.", f"{dotted}.")
        matches = [x for x in names if f"{x}.".startswith(prefixes) or fnmatchcase(x, dotted)]
        template = "it has no array for {}; it has {}"
        option = Option("variables", pattern)
        require(matches or not layout.variables, template, option, format_list(names))
        selected += matches
    return list(dict.fromkeys(selected)) or names


def _load_arrays(
    path: Path, layout: Layout, hints: Hints
) -> tuple[Values, Values | None, dict[str, Values]]:
    """Return the series, the targets, and the arrays that may group the series."""
    try:
        if not zipfile.is_zipfile(path):
            # The file is mapped, so that its header cannot claim more memory than it has data.
            return np.lib.format.open_memmap(path, "r"), None, {}
        with np.load(path) as archive:
            check_unpacked_size(sum(member.file_size for member in archive.zip.infolist()))
            require("network.readout.weights" not in archive, "it is a model, not a data file")
            series, targets = _select_keys(archive.files, layout, hints)
            groups = {k: archive[k] for k in archive if k != series and is_group_name(k, layout)}
            return archive[series], archive[targets] if targets else None, groups
    except ValueError as error:
        require(
            isinstance(error, InputError) or "object" not in str(error).lower(),
            "it holds pickled objects, which are never loaded; save labels as str, and pad "
            "series of unequal length with NaN",
        )
        raise


def _select_keys(all_keys: list[str], layout: Layout, hints: Hints) -> tuple[str, str | None]:
    """Return the keys of the series and of the targets."""
    keys = select_variables(all_keys, layout, hints)
    if len(keys) == 1 or (
        len(keys) == 2 and {*keys} == {*(layout.variables or hints.training_layout.variables)}
    ):
        return keys[0], keys[1] if len(keys) == 2 else None
    series = [key for key in keys if key.lower() in SERIES_KEYS]
    targets = [key for key in keys if key.lower() in TARGET_KEYS]
    if len(series) == 1 and len(targets) <= 1:
        return series[0], targets[0] if targets else None
    readings = []
    for key in series or [key for key in keys if key not in targets][:8]:
        matching = [target for target in targets if target[1:].lower() == key[1:].lower()]
        readings.append(Reading(quote_value(key), variables=(key, *(matching or targets)[:1])))
    problem = f"it holds the arrays {format_list(keys)}, and not one X with its y"
    raise AmbiguityError(problem, *readings)
