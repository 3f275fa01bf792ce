"""Binary files of samples with no header, such as the I/Q captures of a software-defined radio."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from intesn.data.dataset import Dataset, Timing
from intesn.data.file_errors import check_unpacked_size
from intesn.data.interleaving import deinterleave
from intesn.data.layout import Hints, Layout
from intesn.data.readers import RAW_DTYPES, get_suffix
from intesn.data.readers.signals import build_recording
from intesn.errors import InputError, Option, require

_SIGMF_DTYPE = re.compile(r"([rc])(?:([iu])(8|16|32)|(f)(32|64))(?:_([lb])e)?")
_NUMPY_DTYPE = re.compile(r"u?int(8|16|32)|float(32|64)|complex(64|128)")


def read_raw(path: Path, layout: Layout, hints: Hints) -> Dataset:
    """Read the samples unscaled. Each complex channel becomes two channels, I and Q."""
    name = layout.dtype or RAW_DTYPES.get(get_suffix(path)) or hints.training_layout.dtype
    if not name:
        raise InputError(
            "it is a binary file of no known format. If it holds samples with no header, give "
            "their type, such as {}, or {} for I/Q pairs, and any channel count as {}",
            *(Option("dtype", "int16"), Option("dtype", "cf32_le"), Option("interleaved")),
        )
    dtype, is_complex = _parse_dtype(name)
    size, option = path.stat().st_size, Option("dtype", name)
    sample_bytes = dtype.itemsize * (1 + is_complex)
    require(size % sample_bytes == 0, "its {:,} bytes are not whole samples of {}", size, option)
    check_unpacked_size(8 * size // dtype.itemsize)
    values = np.fromfile(path, dtype).astype(np.float64)
    require(np.isfinite(values).all(), "with {}, some samples are NaN or infinite", option)
    samples: Any = values.view(np.complex128) if is_complex else values
    if is_complex and not (layout.interleaved or hints.training_layout.interleaved):
        series = values.reshape(-1, 2)
    else:
        series = deinterleave(samples[None], layout, hints)[0].view(np.float64)
    return build_recording(series, Timing(), layout)


def _parse_dtype(name: str) -> tuple[Any, bool]:
    """Return the numpy type of one real component, and whether the samples are complex."""
    if _NUMPY_DTYPE.fullmatch(name):
        return np.zeros(0, name).real.dtype.newbyteorder("<"), name.startswith("complex")
    if not (match := _SIGMF_DTYPE.fullmatch(name)):
        template = "{} is neither a numpy type such as int16 nor a SigMF type such as ci16_le"
        raise InputError(template, Option("dtype", name))
    byte_order = ">" if match[6] == "b" else "<"
    byte_count = int(match[3] or match[5]) // 8
    return np.dtype(f"{byte_order}{match[2] or match[4]}{byte_count}"), match[1] == "c"
