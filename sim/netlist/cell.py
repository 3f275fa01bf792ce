"""Reading Yosys's JSON netlist. A net is Yosys's bit number, with 0 and 1 for the constants."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from intesn.errors import BuildError
from intesn.numeric import Integers

LOW, HIGH = 0, 1


def read_top_module(path: Path) -> dict[str, Any]:
    """Return the top module of a flattened netlist."""
    try:
        modules = json.loads(path.read_bytes())["modules"].values()
        (top,) = (module for module in modules if "top" in module["attributes"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise BuildError(f"{path} is not a Yosys netlist with one top module: {error}") from error
    return dict(top)


def as_nets(bits: list[int | str]) -> list[int]:
    """Convert Yosys's bits to nets. An undefined bit becomes ``LOW``."""
    return [bit if isinstance(bit, int) else int(bit == "1") for bit in bits]


@dataclass(frozen=True)
class Cell:
    name: str
    type: str
    parameters: dict[str, str]
    connections: dict[str, list[int | str]]

    def get_nets(self, pin: str, width: int) -> list[int]:
        """Return ``width`` nets of a pin, with ``LOW`` for unconnected bits."""
        return (as_nets(self.connections.get(pin, [])) + [LOW] * width)[:width]

    def get_net(self, pin: str) -> int:
        return self.get_nets(pin, 1)[0]

    def get_int(self, parameter: str, default: int = 0) -> int:
        """Return a parameter's value. Undefined bits are zero, as they are in a bitstream."""
        value = self.parameters.get(parameter)
        return default if value is None else int(value.replace("x", "0"), 2)

    def get_bits(self, parameter: str, width: int) -> Integers:
        """Return a parameter's bits, least significant first."""
        value = self.get_int(parameter) % (1 << width)
        packed = np.frombuffer(value.to_bytes(width // 8, "little"), np.uint8)
        return np.unpackbits(packed, bitorder="little")

    def get_choice(self, parameter: str, *supported: str) -> str:
        """Return a text parameter, which must be in ``supported``. The first is its default."""
        value = self.parameters.get(parameter, supported[0]).strip()
        self.require_supported(value in supported, f"{parameter} = {value}")
        return value

    def require_supported(self, condition: object, feature: str) -> None:
        if not condition:
            raise BuildError(f"netlist simulation has no model of {feature}, in cell {self.name}")
