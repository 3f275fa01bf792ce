"""Inject single faults in the benchmark's netlist, and count those that the build's check catches.

python -m bench.netlist_faults [--faults 30] [--seed 0]
"""

import argparse
import json
import random
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from intesn.activity import Activity
from intesn.errors import MismatchError
from intesn.hardware.design import Design
from intesn.platforms.boards import BOARDS
from intesn.platforms.flow.synthesis import NETLIST_FILE, synthesise_circuit
from intesn.platforms.presets import select_design
from intesn.sim.netlist.cell import read_top_module
from intesn.sim.netlist.check import check_top
from intesn.training.recall import train_benchmark_network

BOARD = BOARDS["zedboard"]
TOOLCHAIN = BOARD.create_toolchain()
CLOCK_HZ = 100_000_000

Top = dict[str, Any]
Site = tuple[str, str, Sequence[int]]  # A cell name, a parameter name and bit indices.


def synthesise_design(design: Design, directory: Path) -> tuple[Top, dict[str, str]]:
    """Return the top module of the design's Zynq netlist, and the module of each cell."""
    netlist = synthesise_circuit(TOOLCHAIN.create_top(design, CLOCK_HZ), TOOLCHAIN, directory)
    return read_top_module(directory / NETLIST_FILE), netlist.get_modules_by_cell()


def with_parameters(top: Top, name: str, **parameters: str) -> Top:
    cell = top["cells"][name]
    changed = cell | {"parameters": cell["parameters"] | parameters}
    return top | {"cells": top["cells"] | {name: changed}}


def invert_bits(top: Top, name: str, parameter: str, bits: Sequence[int]) -> Top:
    """Return the netlist with ``bits`` of one cell's parameter inverted."""
    text = top["cells"][name]["parameters"][parameter]
    value = int(text, 2) ^ sum(1 << bit for bit in bits)
    return with_parameters(top, name, **{parameter: f"{value:0{len(text)}b}"})


def list_lut_sites(top: Top) -> list[Site]:
    """Return each LUT, with all the rows of its table."""
    return [
        (name, "INIT", range(len(cell["parameters"]["INIT"])))
        for name, cell in top["cells"].items()
        if cell["type"].startswith("LUT")
    ]


def list_memory_sites(top: Top) -> list[Site]:
    """Return each block RAM bit that is set. A clear bit may lie in an unused region."""
    return [
        (name, parameter, [bit])
        for name, cell in top["cells"].items()
        for parameter, text in cell["parameters"].items()
        if cell["type"] == "RAMB18E1" and parameter.startswith("INIT") and len(text) == 256
        for bit, digit in enumerate(reversed(text))
        if digit == "1"
    ]


def run_check(top: Top, design: Design) -> Activity:
    return check_top(top, design, CLOCK_HZ, TOOLCHAIN.cell_library)


def is_caught(top: Top, design: Design) -> bool:
    try:
        run_check(top, design)
    except MismatchError:
        return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=30, help="the number of faults of each kind")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    design = select_design(train_benchmark_network(), BOARD, "compact")
    with tempfile.TemporaryDirectory() as directory:
        top, modules = synthesise_design(design, Path(directory))
    run_check(top, design)

    core = [site for site in list_lut_sites(top) if modules[site[0]] != "bus"]
    bus = [site for site in list_lut_sites(top) if modules[site[0]] == "bus"]
    kinds: dict[str, list[Site]] = {
        "core LUT inverted": core,
        "core LUT, one row": [(name, key, [rng.choice(rows)]) for name, key, rows in core],
        "bus LUT inverted": bus,
        "bus LUT, one row": [(name, key, [rng.choice(rows)]) for name, key, rows in bus],
        "memory bit": list_memory_sites(top),
    }
    caught = dict.fromkeys(kinds, 0)
    for kind, sites in kinds.items():
        for name, parameter, bits in rng.sample(sites, arguments.faults):
            if is_caught(invert_bits(top, name, parameter, bits), design):
                caught[kind] += 1
            else:
                print(f"missed: {kind} in the {modules[name]}, {name}", file=sys.stderr)
    print(json.dumps({"faults_of_each_kind": arguments.faults, "caught": caught}, indent=2))


if __name__ == "__main__":
    main()
