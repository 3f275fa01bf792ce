"""The sample rate that the settings above a table state."""

import math
import re
from itertools import zip_longest

from intesn.data.layout import SECONDS_PER_UNIT
from intesn.data.readers.dialect import Row
from intesn.data.schema.names import PERIOD_NAME, RATE_NAME

_HERTZ_PER_UNIT = {"": 1, "hz": 1, "khz": 1e3, "mhz": 1e6, "sps": 1, "sa/s": 1, "samples/s": 1}
_SECONDS_PER_UNIT = {"": 1, "sec": 1, "second": 1, "seconds": 1, "μs": 1e-6, **SECONDS_PER_UNIT}
# A name, a unit in brackets, a number and a unit, as in `Sampling Rate (Hz):= 100` or `dt,2,ms`.
_SETTING = re.compile(
    r"\W*(?P<name>[a-z][a-z _]*?) *(?:[\[(](?P<bracket_unit>[^\])]*)[\])])?[\s:=,;]+"
    r"(?P<number>\d+(?:[.,]\d+)?(?:e[+-]?\d+)?)(?![\d:])\s*(?P<unit>[^\W\d][\w/]*)?",
)


def find_stated_rates(rows: list[Row]) -> list[float]:
    """Return the distinct rates, in samples/s, that ``rows`` give as a rate or as a period."""
    texts = []
    for (_, cells), (_, below) in zip_longest(rows, rows[1:], fillvalue=(0, [])):
        texts.append("\t".join(cells[:8]))
        if len(cells) > 2:  # A row of names may have its values in the next row.
            texts += map("\t".join, zip(cells[2:16], below[2:], strict=False))
    rates = set()
    for match in filter(None, (_SETTING.match(text[:200].casefold()) for text in texts)):
        name, number = re.sub("[ _]", "", match["name"]), float(match["number"].replace(",", "."))
        unit = match["bracket_unit"] or match["unit"] or ""
        if not 0 < number < math.inf:
            continue
        if RATE_NAME.fullmatch(name) and unit in _HERTZ_PER_UNIT:
            rates.add(number * _HERTZ_PER_UNIT[unit])
        elif PERIOD_NAME.fullmatch(name) and unit in _SECONDS_PER_UNIT:
            rates.add(1 / (number * _SECONDS_PER_UNIT[unit]))
    # A rate and a rounded period that agree to three digits are the same statement.
    return sorted({f"{rate:.3g}": float(f"{rate:.9g}") for rate in rates}.values())
