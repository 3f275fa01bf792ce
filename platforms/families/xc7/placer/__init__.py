"""Placement of a 7-series design, after nextpnr's packing and before intesn's router.

nextpnr's placers misestimate the area of carry chains and flip-flops. On a wide readout that costs
minutes of run time and nearly half of the clock frequency.
"""

from intesn.platforms.families.xc7.placer.annealing import place_design
from intesn.platforms.families.xc7.placer.layout import DeviceCapacityError

__all__ = ["DeviceCapacityError", "place_design"]
