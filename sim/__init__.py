"""Simulation of circuits and netlists, and their comparison with the model."""

from intesn.sim.rtl_backend import Measurement, RtlBackend, check_core

__all__ = ["Measurement", "RtlBackend", "check_core"]
