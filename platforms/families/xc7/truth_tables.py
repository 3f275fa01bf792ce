"""Functions of up to six inputs, as 64-bit truth tables. Input i is bit i of the row index."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TypeVar

ALL_ONES = (1 << 64) - 1
# Entry i is the table of the function that returns input i.
INPUT_TABLES = tuple(sum(1 << row for row in range(64) if row >> bit & 1) for bit in range(6))

T = TypeVar("T", int, str)


@lru_cache(maxsize=1 << 16)
def evaluate_table(table: int, inputs: tuple[int, ...]) -> int:
    """Return the table of a function whose inputs are themselves given as tables."""
    values = [-(table >> row & 1) for row in range(1 << len(inputs))]
    for selector in inputs:
        pairs = zip(values[::2], values[1::2], strict=True)
        values = [low & ~selector | high & selector for low, high in pairs]
    return values[0] & ALL_ONES


def reorder_inputs(table: int, inputs: Sequence[T | bool], order: Sequence[T]) -> int:
    """Return the same function over the signals in ``order``. Other signals are held low."""
    columns = dict(zip(order, INPUT_TABLES, strict=False))
    tables = (ALL_ONES * pin if isinstance(pin, bool) else columns.get(pin, 0) for pin in inputs)
    return evaluate_table(table, tuple(tables))


def normalise_table(table: int, inputs: Sequence[T | bool]) -> tuple[int, tuple[T, ...]]:
    """Return the canonical form of a function: its table over its distinct inputs, sorted.

    Constant inputs, which are booleans, are folded in. Inputs that have no effect are dropped.
    """
    signals: list[T] = sorted({pin for pin in inputs if not isinstance(pin, bool)})
    ordered = reorder_inputs(table, inputs, signals)
    support = [
        signal
        for index, signal in enumerate(signals)
        if (ordered ^ ordered >> (1 << index)) & ~INPUT_TABLES[index]
    ]
    return ordered if support == signals else reorder_inputs(table, inputs, support), tuple(support)
