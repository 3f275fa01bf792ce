"""Escaping users' text for a terminal and for a spreadsheet."""

import re

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")
_FORMULA = re.compile(r"\s*(?![-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z)[-+=@]")


def escape_control_characters(text: str) -> str:
    """Escape line breaks and terminal control codes, as ``repr`` does."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def escape_csv_cell(text: str) -> str:
    """Escape a CSV cell. A leading quote keeps a spreadsheet from running it as a formula."""
    return "'" * bool(_FORMULA.match(text)) + escape_control_characters(text)
