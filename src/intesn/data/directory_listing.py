"""The choice of the files in a directory that are its recordings."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from intesn.data.ambiguity import AmbiguityError, Reading
from intesn.data.layout import Layout
from intesn.data.readers import (
    AUDIO_READER,
    GZIP_READER,
    READERS,
    RECORDING_SUFFIXES,
    TEXT_READER,
    get_suffix,
)
from intesn.data.readers.label_tracks import find_label_track
from intesn.data.readers.sniffing import count_row_numbers, is_binary
from intesn.errors import InputError, Option, require

# More files of another format than this are a second set of recordings, and not side files.
MAX_SIDE_FILES = 2
_ARCHIVE_FILE = re.compile(r"_(TRAIN|TEST)\.")
_IGNORED_NAME = re.compile(
    r"(\.|~\$|__).*|(readme|licen[cs]e)(\..*)?|thumbs\.db|desktop\.ini|.*\.(md|rst|pdf|docx?|html?"
    r"|png|jpe?g|gif|svg|bmp|mp4|py|ipynb|m|r|sh|c|cpp|h|ino|ya?ml|toml|xml|bak|tdms_index)",
    re.IGNORECASE,
)


def list_recordings(directory: Path, layout: Layout) -> tuple[list[Path], list[Path]]:
    """Return the relative paths of the recordings in natural order, and of the files skipped."""
    files = [path.relative_to(directory) for path in _walk_files(directory, ())]
    files.sort(key=lambda file: re.sub(r"\d+", lambda match: match[0].zfill(20), str(file)))
    names = {file.name for file in files}
    if pattern := layout.files:
        files = [file for file in files if fnmatchcase(f"/{file.as_posix()}", f"*/{pattern}")]
        require(files, "none of its files matches {}", Option("files", pattern))
    for file in files:
        if _ARCHIVE_FILE.search(file.name) and not pattern:
            raise InputError(f"it holds whole data sets, such as {file.name}; name one file")
    files = _drop_companions(directory, files)
    require(files, "it holds no data files")
    by_format, widths = defaultdict(list), {}
    for file in files:
        path = directory / file
        reader = READERS.get(get_suffix(file), TEXT_READER)
        if reader == TEXT_READER and is_binary(path, layout.encoding):
            reader = get_suffix(file)
        elif reader in (TEXT_READER, GZIP_READER):
            reader, widths[file] = TEXT_READER, count_row_numbers(path, names)
        if path.stat().st_size and widths.get(file, 1):
            by_format[reader].append(file)
    if not by_format:
        return files, []  # The reader of the first file reports what is wrong with it.
    if not pattern and TEXT_READER in by_format:
        by_format[TEXT_READER] = _drop_odd_text_files(by_format[TEXT_READER], widths)
    groups = list(by_format.values())
    recordings = set().union(*groups) if pattern else set(_select_format(groups))
    return [f for f in files if f in recordings], [f for f in files if f not in recordings]


def _walk_files(directory: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    """Yield the files under ``directory``. Symbolic links are followed, except into a cycle."""
    if (real_path := directory.resolve()) in ancestors:
        return
    for path in directory.iterdir():
        if path.is_dir():
            if not path.name.startswith((".", "__")):
                yield from _walk_files(path, (*ancestors, real_path))
        elif not _IGNORED_NAME.fullmatch(path.name):
            require(path.exists(), f"{path.name} is a broken symbolic link; repair or remove it")
            if path.is_file():
                yield path


def _drop_companions(directory: Path, files: list[Path]) -> list[Path]:
    """Drop label tracks, WFDB segments, and other parts or copies of a file with their stem."""
    ranks, by_stem = {suffix: rank for rank, suffix in enumerate(READERS)}, defaultdict(list)
    companions: set[Path] = set()
    segments: set[Path] = set()
    for file in files:
        suffix = get_suffix(file)
        is_audio = READERS.get(suffix) == AUDIO_READER
        by_stem[str(file)[: -len(suffix) or None], is_audio].append(file)
        if is_audio and (track := find_label_track(directory / file)):
            companions.add(track.relative_to(directory))
        elif suffix == ".hea":
            segments.update(file.parent / name for name in _list_segments(directory / file))
    for siblings in by_stem.values():
        main = min(siblings, key=lambda file: ranks.get(get_suffix(file), len(ranks)))
        if get_suffix(main) in ranks:
            companions.update(set(siblings) - {main})
    return [
        file for file in files if file not in companions and file.with_suffix("") not in segments
    ]


def _list_segments(header_path: Path) -> list[str]:
    """Return the segments of a multi-segment WFDB header, whose first word is ``name/count``."""
    words = re.findall(r"(?m)^[^#\s]+", header_path.read_text("latin-1"))
    return words[1:] if words and "/" in words[0] else []


def _drop_odd_text_files(files: list[Path], widths: dict[Path, int]) -> list[Path]:
    """Drop a file that differs from its neighbours in both its suffix and its column count."""
    counts = Counter(map(get_suffix, files))
    common = [file for file in files if counts[get_suffix(file)] > 1]
    common_widths, parents = {widths[file] for file in common}, {file.parent for file in common}
    return [f for f in files if widths[f] in common_widths or f.parent not in parents]


def _select_format(groups: list[list[Path]]) -> list[Path]:
    """Return the group of the most common format, if the other groups are only side files."""

    def is_typical(file: Path) -> bool:
        return get_suffix(file) in RECORDING_SUFFIXES

    recordings, *others = sorted(groups, key=lambda x: (-len(x), not is_typical(x[0])))
    parents = {parent for file in recordings for parent in file.parents}
    is_nested = all(len(file.parts) > 1 for file in recordings)
    stems = {file.with_suffix("") for file in recordings}
    for files in others:
        is_above = is_nested and all(len(file.parts) == 1 for file in files)
        if is_typical(files[0]):
            is_minor = len(files) <= min(MAX_SIDE_FILES, len(recordings) - 1)
            is_minor &= is_typical(recordings[0])
        else:
            is_minor = len({file.with_suffix("") for file in files} - stems) <= MAX_SIDE_FILES
        # Skipping the only files of a subdirectory could drop a class.
        is_class = is_nested and any(file.parent not in parents for file in files)
        if is_class or not (is_above or is_minor):
            counts = Counter(file.suffix for group in (recordings, *others) for file in group)
            del counts[""]
            raise AmbiguityError(
                f"it holds files of several formats, such as {recordings[0]} and {files[0]}",
                *(Reading(f"only the {counts[x]:,} {x} files", files=f"*{x}") for x in counts),
                Reading("all files", files="*"),
            )
    return recordings
