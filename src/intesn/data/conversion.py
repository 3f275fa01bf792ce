"""Conversion of a caller's array, list, data frame or ``load_dataset`` result to one series."""

from typing import Any

import numpy as np

from intesn.data.layout import normalize_name
from intesn.data.loaded import SeriesMetadata, get_metadata
from intesn.errors import InputError, require
from intesn.network import Network
from intesn.numeric import Floats

Names = tuple[str, ...] | None
# Looser than the resampler's tolerance, since two logs of one device can differ by 0.2%.
MAX_STEP_RATIO = 1.005


class _NotNumbersError(InputError, TypeError):
    """scikit-learn's checks expect a ``TypeError`` for values that are not numbers."""


def as_numbers(values: Any, name: str = "X") -> Floats:
    """Return ``values`` as floats, with NaN for masked values. ``name`` is used in errors."""
    require(not hasattr(values, "toarray"), f"{name} is sparse; pass {name}.toarray()")
    try:
        is_masked = isinstance(values, np.ma.MaskedArray)
        array = values.astype(np.float64).filled(np.nan) if is_masked else np.asarray(values)
        numbers = array if array.dtype.kind in "cmM" else array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise _NotNumbersError(f"{name} must be a table of numbers: {error}") from error
    require(array.dtype.kind != "c", f"Complex data not supported: split {name} into two channels")
    require(array.dtype.kind not in "mM", f"{name} holds times; pass the measured values alone")
    require(not np.isinf(numbers).any(), f"{name} holds infinity; write NaN for a missing value")
    return numbers


def as_series(values: Any, channel_names: Names, name: str = "X") -> Floats:
    """Return ``(time, channels)`` floats. Named columns are matched to ``channel_names``."""
    columns = get_column_names(values)
    if columns and channel_names:
        values = values[[columns[index] for index in find_columns(columns, channel_names, name)]]
    series = as_numbers(order_channels(values, channel_names), name)
    require(series.ndim in (1, 2), f"{name} must be (time,) or (time, channels): {series.shape}")
    require(series.size, f"{name} is empty; a series must have at least one step")
    return series.reshape(len(series), -1)


def get_column_names(values: Any) -> Names:
    """Return the columns of a data frame if all are strings, or else None."""
    columns = tuple(getattr(values, "columns", ()))
    return columns if columns and all(isinstance(column, str) for column in columns) else None


def find_columns(columns: tuple[str, ...], names: tuple[str, ...], source: str = "X") -> list[int]:
    """Return the index of each name. An exact match beats one that ignores case and spacing."""
    indices = {normalize_name(column): index for index, column in enumerate(columns)}
    missing = [name for name in names if normalize_name(name) not in indices]
    require(not missing, f"{source} has no column {', '.join(map(repr, missing))}")
    return [
        columns.index(name) if name in columns else indices[normalize_name(name)] for name in names
    ]


def order_channels(values: Any, channel_names: Names) -> Any:
    """Reorder the channels of a ``load_dataset`` result. Without a common name, order decides."""
    metadata = get_metadata(values)
    names = metadata.channel_names if metadata and metadata.series_ndim > 1 else None
    if not (names and channel_names) or names == channel_names:
        return values
    if set(map(normalize_name, names)).isdisjoint(map(normalize_name, channel_names)):
        return values
    return np.asarray(values)[..., find_columns(names, channel_names)]


def check_time_step(metadata: SeriesMetadata | None, network: Network) -> None:
    """Reject another time step in windows or stream pieces, which cannot be resampled."""
    actual, expected = metadata and metadata.time_step, network.time_step
    if actual and expected and not 1 / MAX_STEP_RATIO <= actual / expected <= MAX_STEP_RATIO:
        raise InputError(
            f"X has a time step of {actual:.6g}, but the model's is {expected:.6g}; "
            f"call load_dataset with time_step={expected:.6g}"
        )


def check_channels(series: Floats, network: Network) -> None:
    step_count, channel_count = series.shape
    hint = "the axes look swapped: " if step_count == network.channels else ""
    require(
        channel_count == network.channels,
        f"the model takes {network.channels} channels, not {channel_count}; "
        f"{hint}a series is (time, channels), and a collection has cases first",
    )
