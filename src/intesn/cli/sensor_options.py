"""The options for a sensor's input format and for label debouncing."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from intesn.network import Counts


def _parse_numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        message = f"give a number, or one for each channel with commas, not {text!r}"
        raise argparse.ArgumentTypeError(message) from None


def add_count_options(parser: argparse.ArgumentParser, *, width: bool = True) -> None:
    """Add the scale and zero options and, with ``width``, those for a count's bits and sign."""
    text = (
        "Counts are the sensor's raw integers: count = value * S + Z, for a value in the data's "
        "units. S and Z are each one number, or a list with one per channel."
    )
    add_option = parser.add_argument_group("a sensor's counts", text).add_argument
    add_option(
        "--input-scale", type=_parse_numbers, metavar="S", help="the counts per unit of the data"
    )
    add_option(
        "--input-zero", type=_parse_numbers, metavar="Z", help="the count for a value of zero"
    )
    if width:
        add_option("--input-bits", type=int, metavar="B", help="the width of a count")
        for name, value in ("signed", False), ("unsigned", True):
            text = "counts run from 0" if value else "counts are two's complement"
            add_option(f"--{name}", dest="unsigned", action="store_const", const=value, help=text)


def parse_count_options(arguments: argparse.Namespace, bits: int | None = None) -> "Counts | None":
    """Return the format that the options describe, or None if none of them is given."""
    from intesn.network import Counts

    scale, zero = arguments.input_scale, arguments.input_zero
    unsigned = getattr(arguments, "unsigned", None)
    if (scale, zero, bits, unsigned) == (None,) * 4:
        return None
    return Counts(scale or (), zero or (), bits, unsigned)


def add_hold_option(parser: "argparse._ActionsContainer") -> None:
    text = "change the label only when K results in a row agree (default: %(default)s)"
    parser.add_argument("--hold", type=int, default=1, metavar="K", help=text)
