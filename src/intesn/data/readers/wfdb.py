"""PhysioNet's WFDB records, with the reference annotations of the ``.atr`` file as labels."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import wfdb

from intesn.data.ambiguity import AmbiguityError, Reading
from intesn.data.dataset import Dataset
from intesn.data.file_errors import check_unpacked_size, wrap_reader_errors
from intesn.data.layout import NO_COLUMN, Hints, Layout
from intesn.data.readers.annotations import Annotation, apply_annotations, needs_annotations
from intesn.data.readers.signals import Signal, merge_signals
from intesn.errors import Option, require

BEAT_SYMBOLS = frozenset("NLRBAaJSVrFejnE/fQ")
RHYTHM_SYMBOL = "+"


def read_wfdb(path: Path, layout: Layout, hints: Hints) -> Dataset:
    """Read the signals in their physical units. ``path`` is any file of the record."""
    record_name = str(path.absolute().with_suffix(""))
    with wrap_reader_errors("a WFDB"), warnings.catch_warnings():
        # The replacements for rdrecord and rdann are in wfdb releases that need Python 3.11.
        warnings.filterwarnings("ignore", r"rd\w+ is deprecated")
        header = wfdb.rdheader(record_name)
        require(header.n_sig, "it holds no signals")
        check_unpacked_size(8 * (header.sig_len or 0) * header.n_sig)
        record = wfdb.rdrecord(record_name, smooth_frames=False)
        signals = [
            Signal(name or str(index + 1), record.fs * record.samps_per_frame[index], values)
            for index, (name, values) in enumerate(
                zip(record.sig_name, record.e_p_signal, strict=True)
            )
        ]
        dataset = merge_signals(signals, layout, hints)
        if not (needs_annotations(layout, hints) and path.with_suffix(".atr").is_file()):
            return dataset
        tracks = _read_tracks(record_name, record.fs, record.sig_len / record.fs)
    name = layout.label or hints.training_layout.label
    if name not in tracks:
        # A rhythm that never changes is a note on the record, and does not compete with the beats.
        if tracks["beat"] and len({item.label for item in tracks["rhythm"]}) > 1:
            raise AmbiguityError(
                "its annotations label both beats and rhythms",
                Reading("the type of the nearest beat", label="beat"),
                Reading("the current rhythm", label="rhythm"),
                Reading("no labels", label=NO_COLUMN),
            )
        name = "beat" if tracks["beat"] else "rhythm"
    require(tracks[name] or not layout.label, "it has no annotations for {}", Option("label", name))
    dataset = apply_annotations(dataset, tracks[name], layout, hints)
    report = replace(dataset.report, layout=replace(dataset.report.layout, label=name))
    return replace(dataset, report=report)


def _read_tracks(record_name: str, rate: float, duration_s: float) -> dict[str, list[Annotation]]:
    """A beat spans the steps that are nearest to it, and a rhythm lasts until the next one."""
    file = wfdb.rdann(record_name, "atr")
    marks = list(zip(file.sample / (file.fs or rate), file.symbol, file.aux_note, strict=True))
    marks = [mark for mark in marks if mark[0] < duration_s]
    beats = [(time, symbol) for time, symbol, _ in marks if symbol in BEAT_SYMBOLS]
    rhythms = [
        (time, note.strip("(\0 ")) for time, symbol, note in marks if symbol == RHYTHM_SYMBOL
    ]
    beat_times = np.array([time for time, _ in beats])
    beat_edges = [0, *(beat_times[1:] + beat_times[:-1]) / 2, duration_s]
    rhythm_edges = [*(time for time, _ in rhythms), duration_s]
    return {
        name: [Annotation(edges[i], edges[i + 1], label) for i, (_, label) in enumerate(items)]
        for name, items, edges in (("beat", beats, beat_edges), ("rhythm", rhythms, rhythm_edges))
    }
