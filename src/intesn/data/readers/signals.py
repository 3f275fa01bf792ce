"""Single recordings from formats that state their channels and sample rates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from intesn.data.ambiguity import AmbiguityError, Reading
from intesn.data.dataset import Dataset, Timing, Values
from intesn.data.file_errors import check_unpacked_size
from intesn.data.layout import Hints, Layout, ReadReport, normalize_name
from intesn.errors import InputError, format_list, require
from intesn.numeric import Floats


class Signal(NamedTuple):
    name: str
    sample_rate: float
    values: Values


def build_recording(
    series: Floats, timing: Timing, layout: Layout, channel_names: tuple[str, ...] | None = None
) -> Dataset:
    report = ReadReport(layout=replace(layout, rows="steps"))
    return Dataset(series=[series], channel_names=channel_names, timing=timing, report=report)


def merge_signals(signals: Sequence[Signal], layout: Layout, hints: Hints) -> Dataset:
    """Return the selected signals as one series, interpolated to the highest of their rates."""
    names = [signal.name for signal in signals]
    names = [f"{name}({i + 1})" if names.count(name) > 1 else name for i, name in enumerate(names)]
    requested = layout.channels or hints.channel_names
    indices = _find_channels(names, requested or names)
    ignored = _find_channels(names, layout.ignore)
    selected = {names[index]: signals[index] for index in indices if index not in ignored}
    require(selected, "every channel is ignored")
    rates = sorted({signal.sample_rate for signal in selected.values()}, reverse=True)
    if len(rates) > 1 and not requested:
        by_rate = {r: tuple(n for n in selected if selected[n].sample_rate == r) for r in rates}
        raise AmbiguityError(
            "its channels have different sample rates",
            *(Reading(f"the channels at {r:g} Hz", channels=by_rate[r]) for r in rates),
            Reading(f"all channels, interpolated to {rates[0]:g} Hz", channels=tuple(selected)),
        )
    step_count = max(len(signal.values) for signal in selected.values())
    check_unpacked_size(8 * step_count * len(selected))
    require(all(len(signal.values) for signal in selected.values()), "it holds no data")
    columns = [
        np.interp(np.arange(step_count) * (rate / rates[0]), np.arange(len(values)), values)
        for _, rate, values in selected.values()
    ]
    timing = Timing(sample_rate=float(rates[0]))
    return build_recording(np.column_stack(columns), timing, layout, tuple(selected))


def _find_channels(names: list[str], requested: Sequence[str]) -> list[int]:
    """Return the index of each requested channel, which is a name or a number from 1."""
    indices = {str(index + 1): index for index in range(len(names))}
    indices |= {normalize_name(name): index for index, name in enumerate(names)}
    if missing := [name for name in requested if normalize_name(name) not in indices]:
        raise InputError(
            f"the channels {format_list(missing)} are missing; it has {format_list(names)}"
        )
    return [indices[normalize_name(name)] for name in requested]
