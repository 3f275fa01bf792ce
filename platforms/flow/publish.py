"""Copying a finished build into the user's directory without losing any file that is there."""

import hashlib
import json
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from intesn.platforms.reports.file import REPORT_FILE

MANIFEST_FILE = ".intesn-build.json"
STAGING_DIRECTORY = ".intesn-staging"
COMMON_BITSTREAMS = {"intesn.bit", "intesn.bin"}  # Protected even if no manifest lists them.

Manifest = dict[str, str]  # The hash of each file, by relative path.


def _hash_file(file: Path) -> str | None:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None


def write_manifest(directory: Path) -> None:
    """Record the files of a build, to tell them from the user's files and from damaged ones."""
    files = sorted(file for file in directory.rglob("*") if file.is_file())
    manifest = {file.relative_to(directory).as_posix(): _hash_file(file) for file in files}
    (directory / MANIFEST_FILE).write_text(json.dumps(manifest, indent=1))


def _read_manifest(directory: Path) -> Manifest:
    """Return the entries that lie inside ``directory``. A damaged manifest counts as empty."""
    with suppress(OSError, ValueError, TypeError):
        root, hashes = (
            directory.resolve(),
            dict(json.loads((directory / MANIFEST_FILE).read_bytes())),
        )
        return {name: hashes[name] for name in hashes if root in (root / name).resolve().parents}
    return {}


def is_intact(directory: Path) -> bool:
    entries = _read_manifest(directory).items()
    return bool(entries) and all(_hash_file(directory / name) == digest for name, digest in entries)


@contextmanager
def _delay_signals() -> Iterator[None]:
    """Defer SIGINT and SIGTERM until the block ends."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


def _is_bitstream(name: str) -> bool:
    return name.startswith("intesn.") and not name.endswith(".json")


def _list_files_to_back_up(directory: Path, old: Manifest, new: Manifest) -> list[str]:
    """Return all affected files if one is the user's, or if a bitstream gets no replacement."""
    names = sorted(name for name in {*old, *new, *COMMON_BITSTREAMS} if (directory / name).exists())
    are_generated = all(
        _hash_file(directory / name) in {old.get(name), new.get(name)} - {None} for name in names
    )
    loses_bitstream = any(map(_is_bitstream, names)) and not any(map(_is_bitstream, new))
    return [] if are_generated and not loses_bitstream else names


def _move_file(name: str, source: Path, target: Path) -> None:
    (target / name).parent.mkdir(parents=True, exist_ok=True)
    (source / name).replace(target / name)


def publish_build(source: Path, target: Path) -> Path | None:
    """Copy a build into ``target``. Return the backup directory if any files were displaced.

    The copy is staged first, so a full disk changes nothing. The old report is removed first and
    the new one is added last, so no report ever stands beside another build's bitstream.
    """
    old, new, staging = _read_manifest(target), _read_manifest(source), target / STAGING_DIRECTORY
    shutil.rmtree(staging, ignore_errors=True)
    try:
        for name in *new, MANIFEST_FILE:
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, staging / name)
        backup_names = _list_files_to_back_up(target, old, new)
        candidates = (target / f"previous-{number}" for number in count(1))
        backup = next(path for path in candidates if not path.exists())
        with _delay_signals():
            for name in sorted(backup_names, key=REPORT_FILE.__ne__):
                _move_file(name, target, backup)
            for name in REPORT_FILE, *old.keys() - new.keys():
                (target / name).unlink(missing_ok=True)
            for name in sorted([*new, MANIFEST_FILE], key=REPORT_FILE.__eq__):
                _move_file(name, staging, target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return backup if backup_names else None
