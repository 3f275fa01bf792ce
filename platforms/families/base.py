"""The description of an FPGA family, which is available without importing its tools."""

from dataclasses import dataclass

from intesn.hardware.fabric import Fabric


@dataclass(frozen=True, kw_only=True)
class Family:
    """FPGAs that share their primitives and their tools.

    Attributes:
        toolchain: The family's subclass of ``Toolchain``, as ``module:Class``.
        vivado_flow: The family's subclass of ``Flow`` for Vivado, if Vivado supports it.
        soc_name: A second name, which stands for a part of this family that has a processor.
        ram_field: The field of a report's ``Usage`` that counts the family's block RAM.
        rams_per_tile: The number of block RAMs that count as one in ``ram_field``.
    """

    name: str
    fabric: Fabric
    toolchain: str
    vivado_flow: str | None = None
    soc_name: str | None = None
    ram_field: str = "ebr"
    rams_per_tile: int = 1
