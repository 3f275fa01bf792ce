"""Building blocks of a stall-free pipeline behind credit-based flow control.

A core admits a step only when it has a credit for the result, so no register after its input needs
an enable for back-pressure.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from amaranth import Const, Module, Mux, Shape, Signal, Value

from intesn.numeric import ceil_div

Item = TypeVar("Item")
COPIES_PER_REGION = 10


def add_register(
    m: Module, value: Value, *, name: str, shape: Shape | None = None, enable: Value = 1
) -> Value:
    """Return ``value`` one cycle later, from a register without a reset."""
    register = Signal(value.shape() if shape is None else shape, name=name, reset_less=True)
    with m.If(enable):
        m.d.sync += register.eq(value)
    return register


def add_shift_register(m: Module, value: Value, cycles: int, *, name: str) -> list[Value]:
    """Return ``value`` delayed by 0 to ``cycles`` cycles, from registers that a reset clears."""
    stages = [value]
    for cycle in range(cycles):
        stages.append(Signal(value.shape(), name=f"{name}_{cycle + 1}"))
        m.d.sync += stages[-1].eq(stages[-2])
    return stages


def delay_control(m: Module, value: Value, cycles: int, *, name: str) -> Value:
    """Return ``value`` delayed by ``cycles`` cycles, through registers that a reset clears."""
    return add_shift_register(m, value, cycles, name=name)[-1]


def delay_data(m: Module, value: Value, cycles: int, *, name: str) -> Value:
    """Return ``value`` delayed by ``cycles`` cycles, through registers without a reset."""
    for _ in range(cycles):
        value = add_register(m, value, name=name)
    return value


def replicate_register(
    m: Module, value: Value, load_count: int, loads_per_copy: int, *, name: str
) -> list[Value]:
    """Return ``value`` one cycle later for each load, from one register per ``loads_per_copy``.

    nextpnr does not replicate registers, and one net across the chip would limit the frequency.
    """
    copy_count = ceil_div(load_count, loads_per_copy)
    attrs = {"keep": 1} if copy_count > 1 else {}
    copies = [
        Signal(value.shape(), name=f"{name}_{index}", reset_less=True, attrs=attrs)
        for index in range(copy_count)
    ]
    m.d.sync += [copy.eq(value) for copy in copies]
    return [copies[load * copy_count // load_count] for load in range(load_count)]


def broadcast_register(
    m: Module, value: Value, load_count: int, loads_per_copy: int, *, name: str
) -> list[Value]:
    """Replicate ``value`` in two stages and two cycles, for loads that cover the whole chip."""
    region_loads = COPIES_PER_REGION * loads_per_copy
    starts = range(0, load_count, region_loads)
    regions = replicate_register(m, value, len(starts), 1, name=f"{name}_region")
    copies = []
    for start, region in zip(starts, regions, strict=True):
        local_loads = min(load_count - start, region_loads)
        copies += replicate_register(m, region, local_loads, loads_per_copy, name=name)
    return copies


def split_groups(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    """Split ``items`` into consecutive groups of ``size``. The last group may be smaller."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def get_tree_depth(leaf_count: int, fan_in: int = 2) -> int:
    return 0 if leaf_count <= 1 else 1 + get_tree_depth(ceil_div(leaf_count, fan_in), fan_in)


def reduce_tree(
    items: Sequence[Item], depth: int, combine: Callable[[Sequence[Item]], Item], fan_in: int = 2
) -> Item:
    """Combine adjacent items ``depth`` times. A leftover item is combined alone, to delay it."""
    for _ in range(depth):
        items = [combine(group) for group in split_groups(items, fan_in)]
    (result,) = items
    return result


def add_adder_tree(m: Module, terms: Sequence[Value], depth: int, *, name: str) -> Value:
    """Return the sum of ``terms``, ``depth`` cycles later."""
    return reduce_tree(terms, depth, lambda ab: add_register(m, sum(ab[1:], ab[0]), name=name))


def add_mux_tree(options: Sequence[Value], index: Value) -> Value:
    """Return ``options[index]`` from 2:1 multiplexers. An index out of range selects any option."""
    for bit in index:
        pairs = split_groups(options, 2)
        options = [Mux(bit, pair[1], pair[0]) if len(pair) == 2 else pair[0] for pair in pairs]
    return options[0]


def saturate_value(m: Module, value: Value, low: int, high: int) -> Value:
    """Return ``value`` clipped to ``[low, high]``."""
    unclipped = Signal(value.shape())
    result = Signal(range(low, high + 1))
    m.d.comb += unclipped.eq(value)
    m.d.comb += result.eq(Mux(unclipped > high, high, Mux(unclipped < low, low, unclipped)))
    return result


def add_holdoff_timer(m: Module, event: Value, cycles: int, *, name: str) -> Value:
    """Return a flag that is high when the latest ``event`` was at least ``cycles`` cycles ago."""
    if cycles <= 1:
        return Const(1)
    expired = Signal(init=1, name=name)
    remaining = Signal(range(cycles - 1), name=f"{name}_timer", reset_less=True)
    m.d.sync += remaining.eq(Mux(event, cycles - 2, remaining - 1))
    m.d.sync += expired.eq(~event & (expired | (remaining == 0)))
    return expired


def add_modulo_counter(m: Module, modulus: int, enable: Value, *, name: str) -> tuple[Value, Value]:
    """Return a counter modulo ``modulus``, and a registered flag for its terminal count."""
    index = Signal(range(modulus), name=name)
    is_last = Signal(init=modulus == 1, name=f"{name}_is_last")
    if modulus > 1:
        with m.If(enable):
            m.d.sync += [index.eq(Mux(is_last, 0, index + 1)), is_last.eq(index == modulus - 2)]
    return index, is_last


def add_credit_counter(m: Module, capacity: int, acquire: Value, release: Value) -> Signal:
    """Return the credits in use as a thermometer code, which keeps adders out of the handshake."""
    credits_used = Signal(capacity)
    with m.If(acquire & ~release):
        m.d.sync += credits_used.eq(credits_used << 1 | 1)
    with m.If(release & ~acquire):
        m.d.sync += credits_used.eq(credits_used >> 1)
    return credits_used
