"""The placer on a small synthetic fabric. In full builds, nextpnr checks it on the real one."""

import json
import re
from collections import Counter, defaultdict
from itertools import pairwise, product

import numpy as np
import pytest

from intesn.platforms.boards import BOARDS
from intesn.platforms.families.xc7 import placer
from intesn.platforms.families.xc7.hooks import PACKED_FILE, SURVEY_FILE
from intesn.platforms.families.xc7.implementation import Implementation
from intesn.platforms.families.xc7.placer.timing import Connections
from intesn.platforms.families.xc7.toolchain import Xc7Toolchain
from intesn.platforms.flow.netlist import Netlist

COLUMNS, RAM_COLUMN = range(1, 13), 13
ROWS = [row for row in range(1, 22) if row != 11]  # No carry crosses the gap.
PINS = ["start", "pin1", "pin2", "pin3"]  # Processor pins, on the side opposite the RAMs.
OUTPUTS = re.compile(r"Q|O\d|CO3|DO|start|pin\d")


class Circuit:
    """A netlist as nextpnr packs it. A net is named after the cell that drives it."""

    def __init__(self, directory):
        self.directory, self.cells = directory, {}
        self.nets = defaultdict(lambda: len(self.nets) + 2)
        self.add_cell("ps7", "PS7_PS7", **{pin: pin for pin in PINS})

    def add_cell(self, name, kind, **ports):
        self.cells[name] = {
            "type": kind,
            "attributes": {},
            "connections": {port: [self.nets[net]] for port, net in ports.items()},
            "port_directions": {p: "output" if OUTPUTS.fullmatch(p) else "input" for p in ports},
        }
        return name

    def add_lut(self, name, *inputs):
        return self.add_cell(
            name, "SLICE_LUTX", O6=name, **{f"A{k}": n for k, n in enumerate(inputs, 1)}
        )

    def add_flip_flop(self, name, source, enable="always"):
        return self.add_cell(name, "SLICE_FFX", Q=name, D=source, CE=enable)

    def add_counter(self, name, cell_count):
        for cell in range(cell_count):
            ports = {"CIN": f"{name}.{cell - 1}"} if cell else {}
            for bit in range(4):
                stem = f"{name}.{cell}.{bit}"
                self.add_flip_flop(stem, f"{stem}.sum", enable=name)
                ports[f"S{bit}"] = self.add_lut(f"{stem}.s", stem, "start")
                ports[f"DI{bit}"] = self.add_lut(f"{stem}.di", stem)
                ports[f"O{bit}"] = f"{stem}.sum"
            self.add_cell(f"{name}.{cell}", "CARRY4", CO3=f"{name}.{cell}", **ports)

    def write_files(self):
        top = {"attributes": {"top": 1}, "cells": self.cells}
        (self.directory / PACKED_FILE).write_text(json.dumps({"modules": {"top": top}}))
        slices = {
            f"X{x}Y{y}/SLICE_X{half}Y0.CARRY4": (x, y, 15 + 64 * half)
            for x, y, half in product(COLUMNS, ROWS, (0, 1))
        }
        rams = {f"X{RAM_COLUMN}Y{y}/RAMB18_X0Y0.RAMB18E1": (RAM_COLUMN, y, 9) for y in (5, 10, 16)}
        (self.directory / SURVEY_FILE).write_text(
            json.dumps([slices, rams, dict.fromkeys(PINS, (0, 3, 0))])
        )
        return self.directory

    def place_cells(self, seed=0, period=10):
        return placer.place_design(self.write_files(), period, seed)


@pytest.fixture
def circuit(tmp_path):
    return Circuit(tmp_path)


def parse_tile(bel):
    return np.array(re.match(r"X(\d+)Y(\d+)", bel).groups(), int)


def parse_site(bel):
    return bel.partition(".")[0]


def test_mesh_wire_length_is_within_twice_the_optimum(circuit):
    size, wires = 16, []
    for x, y in product(range(size), repeat=2):
        sources = [f"r{x - 1}_{y}"] * (x > 0) + [f"r{x}_{y - 1}"] * (y > 0)
        circuit.add_flip_flop(f"r{x}_{y}", circuit.add_lut(f"f{x}_{y}", *sources or ["start"]))
        wires += [(source, f"f{x}_{y}") for source in sources]
    bels = circuit.place_cells()
    length = sum(np.abs(parse_tile(bels[a]) - parse_tile(bels[b])).sum() for a, b in wires)
    # Blocks of four by two fill the tiles, and cut the mesh along three and seven lines.
    assert length <= 2 * size * (3 + 7)


def test_dense_design_satisfies_all_slice_constraints(circuit):
    rng, nets = np.random.default_rng(0), ["start"]
    for index, cell_count in enumerate([1, 2, 3, 3, 5, 8] * 3):
        circuit.add_counter(f"count{index}", cell_count)
        nets.append(f"count{index}.0.0")
    for index in range(600):
        sources = rng.choice(nets[-40:], min(rng.integers(1, 7), len(nets)), replace=False)
        net = circuit.add_lut(f"logic{index}", *sources) if index % 3 else sources[0]
        nets.append(circuit.add_flip_flop(f"state{index}", net, enable=f"enable{index % 7}"))
    rams = [
        circuit.add_cell(f"ram{k}", "RAMB18E1_RAMB18E1", DI=nets[-k], DO=f"ram{k}") for k in (1, 2)
    ]
    bels = circuit.place_cells()

    assert set(bels) == set(circuit.cells) - {"ps7"}
    assert max(Counter(bels.values()).values()) == 1
    assert all(parse_tile(bels[ram])[0] == RAM_COLUMN for ram in rams)
    enables, inputs = defaultdict(set), defaultdict(set)
    for name, bel in bels.items():
        ports = circuit.cells[name]["connections"]
        if bel.endswith("FF"):
            enables[parse_site(bel)].update(ports["CE"])
        if bel.endswith("LUT"):
            inputs[bel[:-4]].update(net for port in ports if port != "O6" for net in ports[port])
    assert {len(slice_enables) for slice_enables in enables.values()} == {1}
    shared = [bel[:-4] for bel in bels.values() if bel.endswith("5LUT")]
    assert max(len(inputs[lut]) for lut in shared) <= 5

    for index in range(18):
        chain = [bels[name] for name in bels if re.fullmatch(rf"count{index}\.\d", name)]
        assert all("SLICE_X0" in bel for bel in chain)
        assert all((parse_tile(a) - parse_tile(b)).tolist() == [0, 1] for a, b in pairwise(chain))
        for (cell, bel), (bit, letter) in product(enumerate(chain), enumerate("ABCD")):
            parts = [bels[f"count{index}.{cell}.{bit}{suffix}"] for suffix in (".s", ".di", "")]
            assert parts == [f"{parse_site(bel)}.{letter}{role}" for role in ("6LUT", "5LUT", "FF")]


def test_critical_path_outweighs_three_noncritical_paths(circuit):
    net = circuit.add_cell("ram", "RAMB18E1_RAMB18E1", DO="ram")
    for level in range(4):
        net = circuit.add_lut(f"level{level}", net)
    circuit.add_flip_flop("result", net)
    for pin in PINS[1:]:
        circuit.add_flip_flop(f"{pin} taken", circuit.add_lut(f"{pin} joined", "result", pin))
    bels = circuit.place_cells()
    assert parse_tile(bels["result"])[0] > RAM_COLUMN - 4


def test_placement_is_determined_by_the_seed(circuit):
    circuit.add_counter("count", 2)
    for index in range(30):
        circuit.add_flip_flop(f"copy{index}", f"count.1.{index % 4}")
    assert circuit.place_cells(seed=1) == circuit.place_cells(seed=1) != circuit.place_cells(seed=2)


def test_arrival_time_sums_cell_and_wire_delays(circuit):
    circuit.add_flip_flop(
        "late", circuit.add_lut("join", circuit.add_lut("first", "early"), "start")
    )
    circuit.add_flip_flop("early", "nothing")
    connections = Connections(Netlist(circuit.write_files() / PACKED_FILE))
    lengths = np.full(len(connections.source), 10)
    arrivals = connections.compute_arrivals(
        connections.estimate_delays(lengths, lengths > 0, is_lut5=lengths < 0)
    )
    actual = {connections.cells[cell]: arrivals[k] for k, cell in enumerate(connections.source)}
    to_lut, to_register = 0.95 + 0.2, 0.95 + 0.05
    by_logic, by_pin = 0.48 + 2 * to_lut, 1.65 + to_lut
    expected = {"early": 0.48 + to_lut, "first": by_logic, "start": by_pin}
    assert actual == pytest.approx(expected | {"join": by_pin + to_register})


@pytest.mark.parametrize(("period", "expected_roles"), [(10, ["5FF", "5LUT"]), (2, [])])
def test_two_functions_share_a_lut_only_with_enough_slack(circuit, period, expected_roles):
    circuit.add_flip_flop("source", "start")
    for name in "one", "other":
        circuit.add_flip_flop(name, circuit.add_lut(f"to {name}", "source", "pin1"))
    roles = [bel.partition(".")[2][1:] for bel in circuit.place_cells(period=period).values()]
    assert sorted(role for role in roles if role.startswith("5")) == expected_roles


def test_oversized_design_falls_back_to_nextpnr_placement(circuit, fake_nextpnr):
    for index in range(2 * 4 * len(COLUMNS) * len(ROWS) + 1):
        circuit.add_flip_flop(f"copy{index}", "start")
    fake_nextpnr("")
    messages = []
    family = Xc7Toolchain(BOARDS["zedboard"], print)
    layout = Implementation(
        "", family.tools, family.find_nextpnr(), circuit.write_files(), messages.append
    )
    assert layout.run_placer(5, 0) == []
    assert "too large" in messages[-1]
