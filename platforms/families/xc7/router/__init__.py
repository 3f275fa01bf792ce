"""Timing-driven routing of a placed 7-series design. nextpnr routes only the clock.

nextpnr's router treats all LUT pins as equally fast and an idle LUT as a free wire, never moves a
signal to the fastest pin, and does not fix hold violations. None of that is configurable.
"""

from intesn.platforms.families.xc7.router.negotiation import UnroutableError, route_design

__all__ = ["UnroutableError", "route_design"]
