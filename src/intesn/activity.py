"""The switching activity that a netlist simulation measures and a power estimate uses."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Activity:
    """Switching activity, averaged over the design's cells and over the cycles of its workload.

    Attributes:
        lut_toggle, ff_toggle, bram_toggle: The toggles of an output bit per cycle, from 0 to 1.
        bram_enable: The fraction of cycles in which a block RAM port is enabled.
        cycles: The number of simulated cycles, or None if the rates are assumed.
    """

    lut_toggle: float
    ff_toggle: float
    bram_toggle: float
    bram_enable: float
    cycles: int | None = None

    def __post_init__(self) -> None:
        for name in "lut_toggle", "ff_toggle", "bram_toggle", "bram_enable":
            rate = float(getattr(self, name))
            if not 0 <= rate <= 1:
                raise ValueError(f"{name} must be from 0 to 1, not {rate}")
            object.__setattr__(self, name, rate)
