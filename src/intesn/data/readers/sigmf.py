"""SigMF recordings, with their labelled annotations."""

from pathlib import Path

import numpy as np
import sigmf

from intesn.data.dataset import Dataset, Timing
from intesn.data.file_errors import check_unpacked_size, wrap_reader_errors
from intesn.data.layout import Hints, Layout
from intesn.data.readers.annotations import Annotation, apply_annotations
from intesn.data.readers.signals import build_recording
from intesn.errors import require


def read_sigmf(path: Path, layout: Layout, hints: Hints) -> Dataset:
    """Read the samples unscaled. Each complex channel becomes two channels, I and Q."""
    with wrap_reader_errors("a SigMF"):
        file = sigmf.fromfile(path, autoscale=False)
        check_unpacked_size(16 * file.sample_count * file.num_channels)
        samples = file.read_samples().reshape(file.sample_count, -1)
        series = samples.view(samples.real.dtype).astype(np.float64)
        rate = file.get_global_field("core:sample_rate")
        offset, annotations = file.get_global_field("core:offset", 0), []
        for entry in file.get_annotations():
            start = entry["core:sample_start"] - offset
            stop = start + entry.get("core:sample_count", len(series))
            label = str(entry.get("core:label", ""))
            annotations.append(Annotation(start / (rate or 1), stop / (rate or 1), label))
    require(not np.isinf(series).any(), "it has infinite samples")
    dataset = build_recording(series, Timing(sample_rate=rate and float(rate)), layout)
    return apply_annotations(dataset, annotations, layout, hints)
