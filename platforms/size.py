"""Predicting the size of a build from the cost models of its circuits, without running a tool."""

from dataclasses import dataclass, field
from pkgutil import resolve_name

from intesn.hardware.design import Design
from intesn.platforms.boards import Board
from intesn.platforms.families import find_family
from intesn.rtl.bus.cost import estimate_bus_cost
from intesn.rtl.common.cost import CoreCost, ResourceCounter


@dataclass(frozen=True)
class Size:
    """Resources in the family's own LUTs and block RAMs. On an iCE40, ``lut`` counts logic cells.

    Attributes:
        cycles_per_step: The inverse of the design's ``samples_per_cycle``.
        parts: The LUTs and the block RAMs of each part. Every part except ``bus`` is in the core.
    """

    lut: int
    ff: int
    bram18: int
    cycles_per_step: float
    parts: dict[str, tuple[int, int]] = field(repr=False, compare=False)

    @property
    def core_lut(self) -> int:
        return self.lut - self.parts["bus"][0]


def predict_size(design: Design, family: str | Board = "zynq7") -> Size:
    """Return the size of a whole build, for a ``Board`` or the name of an FPGA family."""
    if isinstance(family, Board):
        fabric, has_processor = family.fabric, family.has_processor
    else:
        fabric, has_processor = find_family(family).fabric, family == find_family(family).soc_name
    bus = ResourceCounter(fabric)
    core = CoreCost(*(ResourceCounter(fabric) for _ in CoreCost._fields))
    estimate_bus_cost(design, bus, has_processor)
    resolve_name(design.plan.cost_model)(design, core)
    parts = {"bus": bus, **core._asdict()}
    ff_count, period = sum(part.ff for part in parts.values()), 1 / design.samples_per_cycle
    excess_ffs = max(ff_count - fabric.congested_ff_count, 0)
    core.reservoir.lut += fabric.route_through_fraction * excess_ffs
    return Size(
        lut=round(sum(part.lut for part in parts.values())),
        ff=round(ff_count),
        bram18=sum(part.bram18 for part in parts.values()),
        cycles_per_step=period.numerator if period.denominator == 1 else float(period),
        parts={name: (round(part.lut), part.bram18) for name, part in parts.items()},
    )
