"""EDF, EDF+ and BDF recordings, with their annotations."""

from pathlib import Path

import edfio

from intesn.data.dataset import Dataset
from intesn.data.file_errors import wrap_reader_errors
from intesn.data.layout import Hints, Layout
from intesn.data.readers.annotations import Annotation, apply_annotations
from intesn.data.readers.signals import Signal, merge_signals
from intesn.errors import require


def read_edf(path: Path, layout: Layout, hints: Hints) -> Dataset:
    """Read the signals in their physical units."""
    with wrap_reader_errors("an EDF"):
        read = edfio.read_bdf if path.suffix.lower() == ".bdf" else edfio.read_edf
        file = read(path, header_encoding="latin-1")
        signals = [Signal(item.label, item.sampling_frequency, item.data) for item in file.signals]
        require(signals, "it holds only annotations; give the file that holds the signals")
        require(
            file.is_continuous,
            "it is a discontinuous EDF+D recording; export each segment as a file",
        )
        annotations = [
            Annotation(onset_s, onset_s + (duration_s or 0), text.strip())
            for onset_s, duration_s, text in file.annotations
        ]
    return apply_annotations(merge_signals(signals, layout, hints), annotations, layout, hints)
