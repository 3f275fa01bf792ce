"""Errors, and messages that name options in the spelling of their reader.

A message that names an option is a ``str.format`` template with its arguments, as in ``logging``::

    raise InputError("{} has several labels; set {}", path, Option("window", 50))

``str(error)`` shows ``window=50`` and the command line shows ``--window 50``. The template is a
literal, never an f-string, so that braces in a user's text stay text.
"""

import reprlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any


@dataclass(frozen=True)
class Option:
    """A keyword that a message asks the caller to set, with ``value`` unless that is ``...``."""

    name: str
    value: object = ...

    def __str__(self) -> str:
        return self.name if self.value is ... else f"{self.name}={self.value!r}"


class Message:
    """Text whose arguments may be options or other messages. Without arguments it is literal."""

    def __init__(self, *args: Any) -> None:
        self.args = args

    def __str__(self) -> str:
        return self.format_text(str)

    def format_text(self, format_option: Callable[[Option], str]) -> str:
        def format_argument(argument: object) -> object:
            if isinstance(argument, Message):
                return argument.format_text(format_option)
            return format_option(argument) if isinstance(argument, Option) else argument

        template, *arguments = map(format_argument, self.args or [""])
        return str(template).format(*arguments) if arguments else str(template)


class IntesnError(Message, Exception):
    """A failure whose message names the cause and, where there is one, the next step."""


class InputError(IntesnError, ValueError):
    """A file, array or parameter cannot be used."""


class BuildError(IntesnError):
    """A tool is missing or failed, or the design missed its area or its timing."""


class MismatchError(IntesnError):
    """A circuit disagrees with the model."""


class DeviceError(IntesnError):
    """A board did not answer, or holds a different core."""


class DataWarning(Message, UserWarning):
    """The data has gaps, outliers or skipped parts, or is unlike the training data."""


def require(condition: object, template: str | Message, *arguments: object) -> None:
    """Raise ``InputError(template, *arguments)`` unless ``condition`` is true."""
    if not condition:
        raise InputError(template, *arguments)


def validate_int(name: str, value: object, low: int, high: int) -> int:
    """Check the range of ``value`` and return a Python ``int``, since Amaranth rejects numpy's."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError("{} must be an integer, not {!r}", Option(name), value)
    number = int(value)
    template = "{} must be from {:,} to {:,}, not {:,}"
    require(low <= number <= high, template, Option(name), low, high, number)
    return number


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise InputError("{} must be one of {}, not {!r}", Option(name), ", ".join(choices), value)


def make_line_error(line_number: int, template: str | Message, *arguments: object) -> InputError:
    return InputError("line {}: {}", line_number, Message(template, *arguments))


def join_messages(separator: str, parts: Sequence[object]) -> Message:
    """Join text, options and messages as ``separator.join`` does, and keep their options."""
    return Message(separator.join(["{}"] * len(parts)), *parts)


def quote_value(value: object) -> str:
    """Quote a user's value for a message: shortened, and with control characters escaped."""
    return reprlib.repr(str(value).strip())


def format_list(values: Iterable[object], max_count: int = 12) -> str:
    """Quote the first ``max_count`` values, and count the rest."""
    texts = [quote_value(value) for value in values]
    rest = f" and {len(texts) - max_count:,} more" if texts[max_count:] else ""
    return ", ".join(texts[:max_count]) + rest
