"""Modes that Yosys does not choose for our sources, in netlists written here from UG473."""

from itertools import count

import pytest

from intesn.errors import BuildError
from intesn.platforms.families.xc7.cells import CELLS
from intesn.sim.netlist.cell import read_top_module
from intesn.sim.netlist.kernel import READ_COLLISION, WRITE_COLLISION
from intesn.sim.netlist.simulator import Simulator

RAM_PINS = {
    **dict.fromkeys(["ADDRARDADDR", "ADDRBWRADDR"], 14),
    **dict.fromkeys(["DIADI", "DIBDI", "DOADO", "DOBDO"], 16),
    **dict.fromkeys(["WEA", "WEBWE", "DIPADIP", "DOPADOP"], 2),
    **dict.fromkeys(["ENARDEN", "ENBWREN", "RSTRAMARSTRAM", "RSTREGARSTREG", "REGCEAREGCE"], 1),
}
CLOCK = 2


def make_netlist(*cells, ports=None):
    """Each cell is a type, its connections and its parameters."""
    return {
        "ports": {name: {"bits": bits} for name, bits in {"clock": [CLOCK], **ports}.items()},
        "netnames": {"clock": {"bits": [CLOCK]}},
        "cells": {
            f"cell{index}": {
                "type": kind,
                "connections": connections,
                "parameters": {k: v if isinstance(v, str) else f"{v:b}" for k, v in values.items()},
            }
            for index, (kind, connections, values) in enumerate(cells)
        },
    }


def create_block_ram(**parameters):
    """Simulate a RAM with two 18-bit ports, 0x1111 in word 0 and 0x2222 in word 1."""
    nets = count(CLOCK + 1)
    pins = {name: [next(nets) for _ in range(width)] for name, width in RAM_PINS.items()}
    widths = {f"{use}_WIDTH_{side}": 18 for use in ("READ", "WRITE") for side in "AB"}
    clocks = {"CLKARDCLK": [CLOCK], "CLKBWRCLK": [CLOCK]}
    cell = "RAMB18E1", pins | clocks, widths | {"INIT_00": 0x2222_1111} | parameters
    return Simulator(make_netlist(cell, ports=pins), CELLS)


def run_cycle(ram, output="DOADO", **pins):
    for name, value in pins.items():
        ram.set(name, value)
    ram.tick()
    return ram.get(output)


@pytest.mark.parametrize(
    ("mode", "expected"), [("WRITE_FIRST", 0x22CD), ("READ_FIRST", 0x2222), ("NO_CHANGE", 0x1111)]
)
def test_the_write_mode_sets_what_a_port_outputs_while_it_writes_a_byte(mode, expected):
    ram = create_block_ram(WRITE_MODE_A=mode)
    assert run_cycle(ram, ENARDEN=1) == 0x1111
    assert run_cycle(ram, ADDRARDADDR=1 << 4, WEA=0b01, DIADI=0xABCD, DIPADIP=0b11) == expected
    assert run_cycle(ram, WEA=0) == 0x22CD
    assert ram.get("DOPADOP") == 0b01


def test_a_disabled_port_neither_writes_nor_reads_nor_resets():
    ram = create_block_ram(INIT_A=0x2_4321, SRVAL_A=0x7777)
    assert run_cycle(ram, WEA=0b11, RSTRAMARSTRAM=1) == 0x4321
    assert ram.get("DOPADOP") == 0b10
    assert run_cycle(ram, WEA=0, ENARDEN=1) == 0x7777
    assert run_cycle(ram, RSTRAMARSTRAM=0) == 0x1111


def test_an_inverted_enable_is_active_low():
    ram = create_block_ram(IS_ENARDEN_INVERTED=1)
    assert run_cycle(ram, ENARDEN=1) == 0
    assert run_cycle(ram, ENARDEN=0) == 0x1111


def test_a_narrow_port_reads_a_wide_word_from_its_low_end():
    ram = create_block_ram(READ_WIDTH_B=4, INIT_00=0xABCD_0000)
    nibbles = [run_cycle(ram, "DOBDO", ENBWREN=1, ADDRBWRADDR=k << 2) for k in range(4, 8)]
    assert nibbles == [0xD, 0xC, 0xB, 0xA]


@pytest.mark.parametrize(("priority", "expected"), [("RSTREG", 0x7777), ("REGCE", 0x1111)])
def test_the_output_register_adds_a_cycle(priority, expected):
    ram = create_block_ram(DOA_REG=1, INIT_A=0x4321, SRVAL_A=0x7777, RSTREG_PRIORITY_A=priority)
    assert run_cycle(ram, ENARDEN=1, REGCEAREGCE=1) == 0x4321
    assert run_cycle(ram, ADDRARDADDR=1 << 4) == 0x1111
    assert run_cycle(ram, REGCEAREGCE=0) == 0x1111
    assert run_cycle(ram, RSTREGARSTREG=1) == expected
    assert run_cycle(ram, REGCEAREGCE=1) == 0x7777


@pytest.mark.parametrize("mode", ["WRITE_FIRST", "NO_CHANGE"])
def test_reading_a_word_while_the_other_port_writes_it_is_a_collision(mode):
    ram = create_block_ram(WRITE_MODE_A=mode)
    writing = {"ENARDEN": 1, "ENBWREN": 1, "WEA": 0b11, "DIADI": 0xABCD}
    assert run_cycle(ram, "DOBDO", ADDRBWRADDR=1 << 4, **writing) == 0x2222
    assert ram.find_collisions(READ_COLLISION) == []
    assert run_cycle(ram, "DOBDO", ADDRBWRADDR=0, DIADI=0x1234) not in (0xABCD, 0x1234)
    assert ram.find_collisions(READ_COLLISION) == ["cell0"]


def test_a_read_first_writer_lets_the_other_port_read_the_old_word():
    ram = create_block_ram(WRITE_MODE_A="READ_FIRST")
    assert run_cycle(ram, "DOBDO", ENARDEN=1, ENBWREN=1, WEA=0b11, DIADI=0xABCD) == 0x1111
    assert ram.find_collisions(READ_COLLISION) == []


def test_two_ports_that_write_different_values_to_one_word_collide():
    ram = create_block_ram(WRITE_MODE_A="READ_FIRST", WRITE_MODE_B="READ_FIRST")
    run_cycle(ram, ENARDEN=1, ENBWREN=1, WEA=0b11, WEBWE=0b11, DIADI=5, DIBDI=5)
    assert ram.find_collisions(WRITE_COLLISION) == []
    run_cycle(ram, DIBDI=6)
    assert ram.find_collisions(WRITE_COLLISION) == ["cell0"]


@pytest.mark.parametrize(
    "parameters",
    [
        {"RAM_MODE": "SDP"},
        {"READ_WIDTH_A": 36},
        {"WRITE_WIDTH_A": 9},
        {"WRITE_WIDTH_B": 0},
        {"IS_CLKARDCLK_INVERTED": 1},
        {"RDADDR_COLLISION_HWCONFIG": "PERFORMANCE"},
    ],
    ids=str,
)
def test_a_block_ram_mode_without_a_model_is_rejected(parameters):
    with pytest.raises(BuildError, match=r"no model of .* in cell cell0"):
        create_block_ram(**parameters)


def make_flip_flop(clock_net=CLOCK, d=3, q=4):
    return "FDRE", {"C": [clock_net], "CE": ["1"], "D": [d], "Q": [q]}, {}


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (("DSP48E1", {}, {}), "no model of DSP48E1"),
        (("INV", {"I": [3], "O": [3]}, {}), "combinational loop"),
        (make_flip_flop(clock_net=4, q=5), "a clock that does not come from a pin"),
        (make_flip_flop(clock_net=3, q=5), "a second clock"),
    ],
)
def test_a_netlist_that_cannot_be_simulated_is_rejected(cell, message):
    with pytest.raises(BuildError, match=message):
        Simulator(make_netlist(make_flip_flop(), cell, ports={"d": [3]}), CELLS)


@pytest.mark.parametrize("text", ["", "[]", '{"modules": {}}', '{"modules": {"top": {"attr'])
def test_a_file_that_is_not_a_netlist_is_named(text, tmp_path):
    (tmp_path / "top.json").write_text(text)
    with pytest.raises(BuildError, match=r"top\.json is not a Yosys netlist"):
        read_top_module(tmp_path / "top.json")
