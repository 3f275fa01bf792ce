"""The classes and groups that the paths of a directory's recordings give."""

import glob
import re
from collections.abc import Sequence
from itertools import combinations, permutations
from pathlib import Path

from intesn.data.ambiguity import AmbiguityError, Reading
from intesn.data.layout import SUBJECT_NAMES, Hints, Layout, TargetKind
from intesn.data.readers import get_suffix
from intesn.errors import Option, require

LABEL_FIELD, GROUP_FIELD = "{label}", "{group}"
_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}
# The class in wave.3f9a, tap_left_01, walk (2), B007_1, walk_2024-03-01_10-15 and 007_walk.
_CLASS = re.compile(
    r"(?:\d[\d_-]*[ _-])?"
    r"(?:([^\W\d][^.]*)\.[^.].*|([^\W\d]\D*?|[^\W\d][^\W_]*)[ _(-]*(?:\d*|\d{4}[\dT _-]*)\)?)"
)
_SUBJECT = re.compile(rf"(?<![a-z])({'|'.join(SUBJECT_NAMES)})[ _-]?0*(\d+)")
# A field of a name. A date with its time is one field, and so is all that follows a full stop.
_DATE = r"\d{4}-?\d\d-?\d\d[\dT _-]*(?<=\d)"
_FIELD = re.compile(rf"({_DATE}|(?<=\.).+|[^-_ .]+)")
_PATTERN_TOKEN = re.compile(r"(\{label\}|\{group\}|\*)")


class PathLabels:
    """Reads the relative paths ``files`` by ``layout.name_pattern``, or by their structure.

    Attributes:
        splits: The top subdirectories, if they all have names such as ``train`` and ``test``.
        is_nested: Whether there are subdirectories below those, which then name the classes.
        fields: The value of ``{label}`` and ``{group}`` for each file, if the pattern has them.
    """

    def __init__(self, files: Sequence[Path], layout: Layout, hints: Hints) -> None:
        self._files, self._hints = files, hints
        self._stems = [file.as_posix()[: -len(get_suffix(file)) or None] for file in files]
        self._names = [stem.rpartition("/")[2] for stem in self._stems]
        tops = {file.parts[0] if file.parts[1:] else "" for file in files}
        self.splits = sorted(tops) if set(map(str.lower, tops)) <= _SPLIT_NAMES else []
        self._parents = [file.parts[bool(self.splits) : -1] for file in files]
        self.is_nested = any(self._parents)
        pattern = layout.name_pattern or hints.training_layout.name_pattern
        self.fields = self._match_pattern(pattern, bool(layout.name_pattern)) if pattern else None

    def _match_pattern(self, pattern: str, is_required: bool) -> dict[str, list[str]] | None:
        """Match the end of each path. A repeated field spans from its first to its last use."""
        parts, option = _PATTERN_TOKEN.split(pattern), Option("name_pattern", pattern)
        literals, tokens = parts[::2], parts[1::2]
        is_valid = not re.search("[{}]", "".join(literals)) and all(literals[1:-1])
        template = "{} must separate its fields with text, and they are {{label}}, {{group}} and *"
        require(is_valid, template, option)
        groups = ["([^/]*?)" if token == "*" else "([^/]+?)" for token in tokens]
        regex = "".join(
            re.escape(text) + group for text, group in zip(literals, [*groups, ""], strict=True)
        )
        matches = []
        for file, stem in zip(self._files, self._stems, strict=True):
            candidates = (re.fullmatch(f"(?:.*/)?{regex}", x) for x in (stem, file.as_posix()))
            if not (match := next(filter(None, candidates), None)):
                template = "{} does not match {}; correct it, or select the files with {}"
                require(not is_required, template, file, option, Option("files"))
                return None
            matches.append(match)
        fields = {}
        for field in {LABEL_FIELD, GROUP_FIELD}.intersection(tokens):
            first, last = tokens.index(field) + 1, len(tokens) - tokens[::-1].index(field)
            fields[field] = [
                match.string[match.start(first) : match.end(last)] for match in matches
            ]
        return fields

    def infer_groups(self) -> dict[str, list[str]]:
        """Return the subject in ``walk_user07.csv`` or ``walk/ann/1.csv``, or else each file."""
        matches = [match for stem in self._stems if (match := _SUBJECT.search(stem.lower()))]
        if len(matches) == len(self._files):
            return {matches[0][1]: [match[2] for match in matches]}
        if all(len(parents) > 1 for parents in self._parents):
            return {"subdirectory": [parents[1] for parents in self._parents]}
        return {"file": [file.as_posix() for file in self._files]}

    def check_nesting(self) -> None:
        """Raise an error if only some of the files are in the subdirectory of a class."""
        loose = [
            file for file, parents in zip(self._files, self._parents, strict=True) if not parents
        ]
        if self.is_nested and loose:
            nested = Reading("only the subdirectories", files="*/" * (1 + bool(self.splits)) + "*")
            readings = (Reading(f"only {x.name}", files=glob.escape(x.name)) for x in loose[:4])
            raise AmbiguityError(f"{loose[0]} is in no class's subdirectory", *readings, nested)

    def infer_labels(self, has_many_cases: bool) -> list[str]:
        """Return each file's subdirectory or the class in its name. Empty if there are none.

        ``has_many_cases`` says that one file can hold all the cases of its class.
        """
        if self.is_nested:
            self.check_nesting()
            return [parents[0] for parents in self._parents]
        kind = self._hints.target_kind
        if self.fields is not None or kind not in (None, TargetKind.LABELS):
            return []
        if readings := self._list_label_readings():
            raise AmbiguityError(
                f"several parts of names such as {self._files[0].name} can be the class",
                *readings,
                Reading("the names give no class", name_pattern="*"),
            )
        names = [match[1] or match[2] for match in map(_CLASS.fullmatch, self._names) if match]
        if len(names) < len(self._files) or set(map(str.lower, names)) <= _SPLIT_NAMES:
            return []
        has_repeats = has_many_cases or len(set(names)) < len(names)
        return (
            names if kind or (len(set(names)) > 1 and (has_repeats or self._hints.windowed)) else []
        )

    def _find_repeating_fields(self) -> dict[int, tuple[str, ...]]:
        """Return the values of each field of the names that varies and repeats, by its index."""
        rows = [_FIELD.findall(name) for name in self._names]
        if len(set(map(len, rows))) > 1:
            return {}
        columns = dict(enumerate(zip(*rows, strict=True)))
        # The last field that varies is the number of the take, if it is a number.
        varying = [index for index, values in columns.items() if len(set(values)) > 1]
        if varying and all(value.strip("()").isdecimal() for value in columns[varying[-1]]):
            varying.pop()
        return {
            index: columns[index]
            for index in varying
            if len(set(columns[index])) < len(rows)
            and not re.fullmatch(_DATE, columns[index][0])
            and f".{columns[index][0]}" not in self._names[0]
        }

    def _format_pattern(self, fields: dict[int, str]) -> str:
        separators = _FIELD.split(self._names[0])[::2]
        parts = (fields.get(index, "*") + text for index, text in enumerate(separators[1:]))
        return separators[0] + "".join(parts)

    def _list_label_readings(self) -> list[Reading]:
        """Return the readings of names in which two fields vary independently of each other."""
        columns = self._find_repeating_fields()
        for pair in combinations(columns, 2):
            values = [columns[index] for index in pair]
            if len(set(zip(*values, strict=True))) > max(len(set(column)) for column in values):
                break
        else:
            return []
        readings = [
            Reading(
                f"class {columns[label][0]!r} and group {columns[group][0]!r}",
                name_pattern=self._format_pattern({label: LABEL_FIELD, group: GROUP_FIELD}),
            )
            for label, group in permutations(list(columns)[:3], 2)
        ]
        pattern = self._format_pattern(dict.fromkeys(columns, LABEL_FIELD))
        return [*readings, Reading("each combination is a class", name_pattern=pattern)]

    def list_group_readings(self) -> list[Reading]:
        """Return a reading for each field of the names that can identify a subject."""
        return [
            Reading(
                f"groups such as {values[0]!r}",
                name_pattern=self._format_pattern({index: GROUP_FIELD}),
            )
            for index, values in self._find_repeating_fields().items()
        ]
