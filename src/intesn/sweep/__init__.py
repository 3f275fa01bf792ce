"""Trading accuracy against area, speed and energy, over a grid of designs."""

from intesn.sweep.grid import sweep
from intesn.sweep.points import Point, pareto_front, to_rows

__all__ = ["Point", "pareto_front", "sweep", "to_rows"]
