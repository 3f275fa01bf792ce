"""Writing output files atomically, and without overwriting a file that intesn did not write."""

import hashlib
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from intesn.errors import InputError, require

# Kinds of output that a user may edit, and whose format cannot hold a checksum.
PLOT_KIND, TABLE_KIND, REPORT_KIND = "a plot", "a table of predictions", "a report"
_CHECKSUM_ATTRIBUTE = "user.intesn.checksum"


def check_writable_directory(directory: Path) -> None:
    """Reject a directory in which no file can be created."""
    try:
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise InputError(f"cannot write into {directory}: {error.strerror}") from error


def check_replaceable(
    path: Path, kind: str, is_own_output: Callable[[Path], bool] | None = None
) -> None:
    """Reject an existing ``path``, unless it is writable and empty or an output of this ``kind``.

    By default, an output is recognised by the checksum that ``write_file_atomically`` recorded.
    """
    advice = "remove it, or give another name"
    require(not path.is_symlink(), f"{path} is a link, and would be overwritten; {advice}")
    if path.exists():
        require(path.is_file(), f"{path} is a directory or a device; give the name of a file")
        status = path.stat()
        writable = status.st_mode & 0o222 and os.access(path, os.W_OK)
        require(writable, f"{path} is read-only; {advice}")
        is_own_output = is_own_output or partial(_has_recorded_checksum, kind=kind)
        require(
            not status.st_size or is_own_output(path),
            f"{path} is not {kind} as intesn wrote it, and would be overwritten; {advice}",
        )


def is_model_file(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "network.readout.weights.npy" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _compute_checksum(path: Path, kind: str) -> str:
    digest = hashlib.sha256(kind.encode())
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()[:32]


def _get_marker_path(checksum: str) -> Path:
    from intesn.cache import get_cache_directory  # A board lacks its libraries.

    return get_cache_directory("outputs") / checksum


def _record_checksum(path: Path, kind: str) -> None:
    """Record the checksum in an extended attribute, and in the cache for copies of the file."""
    checksum = _compute_checksum(path, kind)
    with suppress(OSError, AttributeError):
        os.setxattr(path, _CHECKSUM_ATTRIBUTE, checksum.encode())
    with suppress(OSError, ImportError):
        _get_marker_path(checksum).touch()


def _has_recorded_checksum(path: Path, kind: str) -> bool:
    checksum = _compute_checksum(path, kind)
    with suppress(OSError, AttributeError):
        if os.getxattr(path, _CHECKSUM_ATTRIBUTE) == checksum.encode():
            return True
    with suppress(OSError, ImportError):
        return _get_marker_path(checksum).exists()
    return False


@contextmanager
def write_file_atomically(path: Path, kind: str | None = None) -> Iterator[Path]:
    """Yield a temporary path that replaces ``path`` if the block succeeds.

    With a ``kind``, the file's checksum is recorded for ``check_replaceable``.
    """
    temporary = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        # A private file stays private, even while its replacement is being written.
        if had_file := path.is_file():
            temporary.touch(mode=0o600)
        yield temporary
        if kind:
            _record_checksum(temporary, kind)
        if had_file:
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
