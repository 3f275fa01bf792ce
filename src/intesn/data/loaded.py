"""The ``X`` of ``load_dataset``: array-like objects that hold their metadata explicitly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from intesn.data.dataset import Dataset, Values
from intesn.data.labels import cast_object_labels
from intesn.data.windows import WindowIndex
from intesn.network.array_proxy import ArrayProxy
from intesn.network.window import Window, get_recording_and_offset

_ELEMENTWISE_METHODS = "astype", "clip", "copy", "round"


@dataclass(frozen=True)
class SeriesMetadata:
    """What a file states about its series.

    Attributes:
        series_ndim: 1 if a series is ``(time,)``, and 2 if it is ``(time, channels)``.
        hop: The hop of the windows, or None if the series are not cut into windows.
    """

    series_ndim: int
    channel_names: tuple[str, ...] | None
    time_step: float | None
    hop: int | None = None


class _LoadedValues(ArrayProxy):
    """Keeps its metadata through elementwise operations."""

    def _map_values(self, function: Callable[[Values], Values]) -> Any:
        raise NotImplementedError

    def _can_map_operand(self, shape: tuple[int, ...]) -> bool:
        """Return whether ``_map_values`` can combine the values with an operand of ``shape``."""
        raise NotImplementedError

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        apply_ufunc = super().__array_ufunc__
        is_in_place = options.keys() == {"out"} and options["out"][0] is self
        is_elementwise = method == "__call__" and ufunc.nout == 1 and not ufunc.signature
        operands = [operand for operand in inputs if operand is not self]
        can_map = all(self._can_map_operand(np.shape(operand)) for operand in operands)
        if not (is_elementwise and can_map) or (options and not is_in_place):
            return apply_ufunc(ufunc, method, *inputs, **options)

        def apply_to_values(values: Values) -> Any:
            arguments = [values if operand is self else operand for operand in inputs]
            return apply_ufunc(ufunc, method, *arguments, **dict.fromkeys(options, (values,)))

        return self._map_values(apply_to_values)

    def __getattr__(self, name: str) -> Any:
        if name not in _ELEMENTWISE_METHODS:
            return super().__getattr__(name)
        return lambda *arguments, **options: self._map_values(
            lambda values: getattr(values, name)(*arguments, **options)
        )


@dataclass(eq=False, repr=False)
class LoadedArray(_LoadedValues):
    """Several series, one series or one step, with the file's channel names and time step.

    An index keeps the metadata if it selects cases, consecutive steps or one step of all channels.
    """

    array: Values
    metadata: SeriesMetadata

    def to_numpy(self) -> Values:
        return self.array

    def _map_values(self, function: Callable[[Values], Values]) -> Any:
        result = function(self.array)
        keeps_metadata = result.shape == self.array.shape and result.dtype != bool
        return LoadedArray(result, self.metadata) if keeps_metadata else result

    def _can_map_operand(self, shape: tuple[int, ...]) -> bool:
        return True

    def __setitem__(self, key: Any, value: Any) -> None:
        self.array[key] = value

    def __getitem__(self, key: Any) -> Any:
        result, series_ndim = self.array[key], self.metadata.series_ndim
        keys, case_ndim = _split_key(key), self.array.ndim - series_ndim
        if case_ndim < 0 or any(part is Ellipsis or part is None for part in keys):
            return result
        time_key, *channel_keys = keys[case_ndim:] or [slice(None)]
        is_slice = isinstance(time_key, slice) and time_key.step in (None, 1)
        is_step = self.array.ndim == 2 == series_ndim and isinstance(time_key, int | np.integer)
        selects_values = any(np.ndim(part) > 1 for part in keys)
        if (is_slice or is_step) and not selects_values and all(map(_is_full, channel_keys)):
            return LoadedArray(result, self.metadata)
        return result


@dataclass(eq=False, repr=False)
class WindowCollection(_LoadedValues):
    """Windows as a ``(windows, time)`` or ``(windows, time, channels)`` array-like.

    It stores the recordings and the windows' positions. An integer index gives a ``Window`` and any
    other selection of rows gives a collection, so each row keeps the steps before it.
    """

    recordings: Sequence[LoadedArray]
    positions: WindowIndex

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), self.positions.length, *self.recordings[0].shape[1:]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> Any:
        return self.recordings[0].dtype

    def to_numpy(self) -> Values:
        return np.array([window.to_numpy() for window in self]).reshape(self.shape)

    def _map_values(self, function: Callable[[Values], Values]) -> Any:
        # Other collections share the recordings, so even an in-place operator works on a copy.
        # The leading axis lets an operand of shape (1, 1, channels) broadcast.
        recordings = [
            replace(recording, array=function(recording.array[None].copy())[0])
            for recording in self.recordings
        ]
        result = WindowCollection(recordings, self.positions)
        return result.to_numpy() if result.dtype == bool else result

    def _can_map_operand(self, shape: tuple[int, ...]) -> bool:
        """Return whether the operand is constant over time, and so applies to whole recordings."""
        return len(shape) <= self.ndim and set(shape[:-1] if self.ndim == 3 else shape) <= {1}

    def __len__(self) -> int:
        return len(self.positions.starts)

    def __getitem__(self, key: Any) -> Any:
        row_key, *other_keys = _split_key(key) or [slice(None)]
        selects_rows = row_key is not None and row_key is not Ellipsis and np.ndim(row_key) < 2
        if isinstance(row_key, int | np.integer):
            recording: Any = self.recordings[self.positions.recording_indices[row_key]]
            window = Window(recording, int(self.positions.starts[row_key]), self.positions.length)
            return window if all(map(_is_full, other_keys)) else window[tuple(other_keys)]
        if selects_rows and all(map(_is_full, other_keys)):
            return WindowCollection(self.recordings, self.positions.take(row_key))
        return self.to_numpy()[key]


def _split_key(key: Any) -> list[Any]:
    """Return the index of each axis, without a trailing ellipsis."""
    keys = list(key) if isinstance(key, tuple) else [key]
    return keys[:-1] if keys and keys[-1] is Ellipsis else keys


def _is_full(key: Any) -> bool:
    return isinstance(key, slice) and key == slice(None)


def get_metadata(values: Any) -> SeriesMetadata | None:
    """Return the metadata of anything that ``load_dataset`` gave, and None for other values."""
    if isinstance(values, WindowCollection):
        values = values.recordings[0]
    recording: Any = get_recording_and_offset(values)[0]
    return recording.metadata if isinstance(recording, LoadedArray) else None


def to_user_arrays(dataset: Dataset, window: int | None, hop: int | None) -> tuple[Any, Any]:
    """Return the ``X`` and ``y`` of ``load_dataset``."""
    series_ndim, step_targets = min(dataset.channel_count, 2), dataset.step_targets
    metadata = SeriesMetadata(series_ndim, dataset.channel_names, dataset.timing.time_step)
    series = [values[:, 0] if series_ndim == 1 else values for values in dataset.series]
    if window is not None:
        positions = WindowIndex.from_dataset(dataset, window, hop)
        metadata = replace(metadata, hop=positions.hop)
        # The views are read-only, since a write to one window would change its neighbours.
        recordings = [LoadedArray(np.broadcast_to(item, item.shape), metadata) for item in series]
        has_classes = bool(step_targets and step_targets[0].dtype.kind != "f")
        y = positions.compute_targets(dataset, has_classes)
        return WindowCollection(recordings, positions), y
    has_step_rows = dataset.report.layout.rows in ("steps", "changes")
    is_log = len(series) == 1 and not dataset.has_targets and has_step_rows
    X: Any = series[0] if is_log else stack_series(series)
    if metadata.channel_names or metadata.time_step:
        is_ragged = isinstance(X, list)
        X = [LoadedArray(item, metadata) for item in X] if is_ragged else LoadedArray(X, metadata)
    if step_targets is None:
        return X, dataset.targets
    return X, stack_series(list(map(cast_object_labels, step_targets)))


def stack_series(series: list[Values]) -> Values | list[Values]:
    """Return an array with cases first, or the list itself if the lengths differ."""
    if len(series) == 1:
        return series[0][None]
    return np.stack(series) if len(set(map(len, series))) == 1 else series
