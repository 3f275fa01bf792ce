"""The user's cache, with file locks and atomically written directories."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

MAX_ENTRIES = 32
_PACKAGES = ("intesn", "intesn.platforms", "intesn.rtl", "intesn.sim")


def get_cache_directory(name: str) -> Path:
    root = os.environ.get("INTESN_CACHE") or user_cache_path("intesn", appauthor=False)
    directory = Path(root, name).absolute()
    directory.mkdir(parents=True, exist_ok=True)
    return directory


@contextmanager
def acquire_file_lock(
    lock_file: Path, resource_name: str, progress: Callable[[str], None]
) -> Iterator[None]:
    """Hold a lock that the operating system releases if this process dies."""
    lock = FileLock(lock_file)
    try:
        guard = lock.acquire(blocking=False)
    except Timeout:
        progress(f"Waiting for another program that is using {resource_name}")
        guard = lock.acquire()
    with guard:
        yield


@contextmanager
def write_directory_atomically(directory: Path) -> Iterator[Path]:
    """Yield an empty directory that replaces ``directory`` on success. The caller holds a lock."""
    temporary = directory.with_name(f"{directory.name}.partial")
    shutil.rmtree(temporary, ignore_errors=True)
    temporary.mkdir()
    try:
        yield temporary
        shutil.rmtree(directory, ignore_errors=True)
        temporary.rename(directory)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def compute_content_key(*parts: object) -> str:
    """Hash ``parts`` together with intesn's own source. A path is hashed by its contents."""
    roots = (Path(import_module(name).__path__[0]) for name in _PACKAGES)
    digest = hashlib.sha256()
    for part in *roots, *parts:
        if not isinstance(part, Path):
            digest.update(repr(part).encode())
            continue
        for file in sorted(part.rglob("*")) if part.is_dir() else [part]:
            if file.is_file() and "__pycache__" not in file.relative_to(part).parts:
                digest.update(repr((str(file.relative_to(part)), file.stat().st_size)).encode())
                with file.open("rb") as stream:
                    while block := stream.read(1 << 20):
                        digest.update(block)
    return digest.hexdigest()[:16]


@contextmanager
def lock_cache_entry(kind: str, key: str, progress: Callable[[str], None]) -> Iterator[Path]:
    """Lock and yield the directory for ``key``, and evict the least recently used entries."""
    root = get_cache_directory(kind)
    directory = root / key
    with acquire_file_lock(root / f"{key}.lock", "the same inputs", progress):
        directory.mkdir(exist_ok=True)
        os.utime(directory)
        # Another process may be using an entry, or evicting it too.
        with suppress(Timeout, FileNotFoundError):
            entries = sorted(filter(Path.is_dir, root.iterdir()), key=os.path.getmtime)
            for entry in entries[:-MAX_ENTRIES]:
                with FileLock(root / f"{entry.name}.lock", blocking=False):
                    shutil.rmtree(entry)
        yield directory
