"""Reading a data file for a trained model."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from intesn.data.ambiguity import resolve_ambiguity
from intesn.data.conversion import find_columns
from intesn.data.dataset import Dataset
from intesn.data.file_errors import check_data_file, prefix_errors_with_path
from intesn.data.layout import Hints, Layout, TargetKind
from intesn.data.readers import READERS, TEXT_READER, get_suffix
from intesn.data.readers.archives import read_content_lines
from intesn.data.reading import read_dataset
from intesn.data.resampling import resample_uniformly
from intesn.errors import InputError, Message, Option, format_list, require
from intesn.network import Network
from intesn.network.units import TrainingFile


def describe_training_file(dataset: Dataset) -> TrainingFile:
    layout, lengths = dataset.report.layout, set(map(len, dataset.series))
    defaults = Layout()
    options = {
        name: getattr(layout, name)
        for name in Layout.REMEMBERED
        if name not in TrainingFile.ROLES and getattr(layout, name) != getattr(defaults, name)
    }
    return TrainingFile(
        **{role: getattr(layout, role) for role in TrainingFile.ROLES},
        width=dataset.report.column_count,
        length=lengths.pop() if len(lengths) == 1 and layout.rows != "steps" else None,
        options=options,
    )


def read_for_model(
    network: Network,
    path: Path,
    layout: Layout,
    kind: TargetKind,
    *,
    targets: bool,
    lazy: bool = False,
) -> Dataset:
    """Read the file's series, with the model's channels in the model's order and at its rate.

    With ``lazy``, a series may be a ``ChunkedSeries``.
    """
    hints = Hints(
        target_kind=kind,
        windowed=bool(network.window),
        needs_targets=targets,
        rows_are_steps=bool(network.every_step or network.window),
        channel_count=network.channels,
        channel_names=network.channel_names,
        lazy=lazy,
    )

    def read_and_resample(layout: Layout) -> Dataset:
        dataset = read_like_training_file(network.file or TrainingFile(), path, layout, hints)
        with prefix_errors_with_path(path):
            return resample_for_model(network, dataset)

    return resolve_ambiguity(read_and_resample, layout)


def resample_for_model(network: Network, dataset: Dataset) -> Dataset:
    step, window = network.time_step, network.window
    return resample_uniformly(dataset, step, window=window, keep_rows=network.every_step)


def read_like_training_file(
    file: TrainingFile, path: Path, layout: Layout, hints: Hints
) -> Dataset:
    """Read the channels that ``hints`` names, with the layout of the training file."""
    options = {name: value for name, value in file.options.items() if name in Layout.REMEMBERED}
    hints = replace(
        hints,
        needs_targets=hints.needs_targets and hints.target_kind is not TargetKind.NONE,
        rows_are_steps=hints.rows_are_steps or (False if hints.channel_count == 1 else None),
        training_layout=Layout(**{role: getattr(file, role) for role in file.ROLES} | options),
        column_count=file.width,
        series_length=file.length,
    )
    with prefix_errors_with_path(path):
        dataset = read_dataset(path, layout, hints)
        if hints.channel_names and dataset.channel_names and not layout.channels:
            dataset = _reorder_channels(dataset, hints.channel_names)
        _check_channel_count(dataset, hints)
        return dataset


def _reorder_channels(dataset: Dataset, names: tuple[str, ...]) -> Dataset:
    order = find_columns(dataset.channel_names or (), names, "it")
    if order == list(range(dataset.channel_count)):
        return dataset
    return replace(dataset, series=[item[:, order] for item in dataset.series], channel_names=names)


def _check_channel_count(dataset: Dataset, hints: Hints) -> None:
    if dataset.channel_count == hints.channel_count:
        return
    actual, expected = (
        f" ({format_list(names)})" if names else ""
        for names in (dataset.channel_names, hints.channel_names)
    )
    advice = Message("; pick columns with {}", Option("channels"))
    if all(len(series) == hints.channel_count for series in dataset.series):
        advice = Message("; the axes seem swapped, so set {}", Option("swap_axes", True))
    elif not dataset.report.column_count:
        advice = Message()
    template = "it has {:,} channels{}, but the model takes {}{}{}"
    raise InputError(template, dataset.channel_count, actual, hints.channel_count, expected, advice)


def read_tokens(path: Path, layout: Layout, levels: int) -> Dataset:
    """Read one column of integers. Without a header, a line may also hold several tokens."""
    advice = f"a token is an integer from 0 to {levels - 1}"
    hints = Hints(target_kind=TargetKind.NONE, rows_are_steps=True, needs_targets=False)
    dataset = _read_token_list(path, layout) or read_dataset(path, layout, hints)
    column_count = dataset.channel_count
    require(column_count == 1, f"it has {column_count} columns; give one column of tokens")
    require(not dataset.report.filled_count, f"tokens are missing; {advice}")
    for series in dataset.series:
        for step in np.flatnonzero(~np.isin(series, np.arange(levels)))[:1]:
            raise InputError(f"token {step + 1:,} is {series[step, 0]:g}, but {advice}")
    return dataset


def _read_token_list(path: Path, layout: Layout) -> Dataset | None:
    """Read a text file that holds only integers, or return None for any other file."""
    is_text = READERS.get(get_suffix(path), TEXT_READER) == TEXT_READER
    if path.is_dir() or not is_text or layout.channels:
        return None
    check_data_file(path)
    lines = [text for _, text in read_content_lines(path, layout.encoding)]
    # Several lines with commas are a table, which may have a column of times.
    text = lines[0].replace(",", " ") if len(lines) == 1 else " ".join(lines)
    if not re.fullmatch(r"[0-9\s]+", text):
        return None
    return Dataset(series=[np.array(text.split(), np.float64)[:, None]])
