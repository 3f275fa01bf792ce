"""Size checks for data files, and the conversion of read failures to ``InputError``."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from intesn import limits
from intesn.data.ambiguity import AmbiguityError, Reading
from intesn.errors import InputError, Message, require


@contextmanager
def prefix_errors_with_path(path: Path | str) -> Iterator[None]:
    """Prefix an ``InputError`` with ``path``, unless a nested call has already named a file."""
    try:
        try:
            yield
        except UnicodeError as error:
            raise _make_encoding_error(error) from error
        except OSError as error:
            failure = InputError("cannot read {}: {}", error.filename or path, error.strerror)
            vars(failure)["path"] = path
            raise failure from error
    except InputError as error:
        if "path" not in vars(error):
            vars(error)["path"], error.args = path, ("{}: {}", path, Message(*error.args))
        raise


def _make_encoding_error(error: UnicodeError) -> AmbiguityError:
    encoding = getattr(error, "encoding", "utf-16")
    if getattr(error, "object", b"")[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        reading = Reading("text with a UTF-16 byte order mark", encoding="utf-16")
    elif encoding == "charmap":
        encoding, reading = "cp1252", Reading("any 8-bit text", encoding="latin-1")
    else:
        reading = Reading("Western Windows text, or else name the encoding", encoding="cp1252")
    return AmbiguityError(f"it is not {encoding.upper()} text", reading)


@contextmanager
def wrap_reader_errors(format_name: str) -> Iterator[None]:
    """Convert any exception that a library raises for a damaged file to an ``InputError``."""
    try:
        yield
    except (InputError, PermissionError, ModuleNotFoundError):
        raise
    except Exception as error:
        raise InputError(f"it is damaged or is not {format_name} file: {error}") from error


def check_data_file(path: Path, limit_size: bool = True) -> None:
    size, limit = path.stat().st_size, limits.DATA_FILE_BYTES
    require(path.is_file(), "it is not a regular file; save it to one first")
    require(size, "it is empty")
    require(
        size <= limit or not limit_size,
        f"it has {size:,} bytes, and the limit is {limit:,}; split it into a directory of files",
    )


def check_unpacked_size(size: int) -> None:
    limit = limits.DATA_FILE_BYTES
    require(size <= limit, f"it unpacks to more than the limit of {limit:,} bytes")
