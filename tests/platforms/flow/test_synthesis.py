import json
from collections import Counter

import pytest
from amaranth import Cat, ClockDomain, Instance, Module, Signal
from amaranth.lib.memory import Memory

from intesn.errors import BuildError
from intesn.platforms.boards import BOARDS
from intesn.platforms.families.xc7.toolchain import Xc7Toolchain
from intesn.platforms.flow.netlist import Netlist
from intesn.platforms.flow.synthesis import NETLIST_FILE, check_primitives, synthesise_circuit
from intesn.platforms.flow.utilisation import count_resources, require_fit
from intesn.platforms.reports import Resources, Usage

TOOLCHAIN = Xc7Toolchain(BOARDS["zedboard"], print)


def add_register(m, value):
    register = Signal(len(value), reset_less=True)
    m.d.sync += register.eq(value)
    return register


def add_memory(m, source, width, depth, *, reads=1, writes=True, style="block"):
    init = [pow(i + 2, 77, 2**61 - 1) % 2**width for i in range(depth)]
    ram = Memory(shape=width, depth=depth, init=init, attrs={"ram_style": style})
    m.submodules += ram
    ports = [ram.read_port() for _ in range(reads)]
    m.d.comb += [port.addr.eq(source[i:]) for i, port in enumerate(ports)]
    if writes:
        write = ram.write_port()
        address = ports[0].addr if reads == 2 else source[12:]
        data = add_register(m, source[-width:])
        m.d.comb += [write.addr.eq(address), write.data.eq(data), write.en.eq(source[24])]
    return Cat(port.data for port in ports)


@pytest.fixture(scope="module")
def synthesis_directory(tmp_path_factory):
    """The synthesis of one circuit that has a test case in each module of the report."""
    m, source, clocks = Module(), Signal(64), Signal(4)
    m.domains.sync = sync = ClockDomain(reset_less=True)
    for name in "encoder", "reservoir", "readout", "decision":
        m.submodules[name] = Module()
    parts = m.submodules
    outputs = Cat(
        add_memory(parts.encoder, source, 4, 4096, writes=False),
        add_memory(parts.reservoir, source, 36, 512),
        add_memory(parts.readout, source, 18, 50, reads=2),
        add_register(parts.decision, add_memory(parts.decision, source, 2, 4, style="logic")),
        add_register(parts.decision, source[:5] + source[5:10]),
        add_register(parts.decision, source[:6] < source[6:12]),
        add_register(m, source[:15] + source[15:30]),
    )
    sinks = {"i_SAXIHP0WDATA": outputs[:64], "i_SAXIHP1WDATA": outputs[-64:]}
    m.submodules += Instance("PS7", a_keep=1, o_FCLKCLK=clocks, o_SAXIHP0RDATA=source, **sinks)
    m.submodules += Instance("BUFG", i_I=clocks[0], o_O=sync.clk)
    synthesis_directory = tmp_path_factory.mktemp("synthesis")
    synthesise_circuit(m, TOOLCHAIN, synthesis_directory)
    return synthesis_directory


@pytest.fixture
def netlist(synthesis_directory):
    return Netlist(synthesis_directory / NETLIST_FILE)


def test_block_memories_take_the_fewest_true_dual_port_rams(netlist):
    resources = count_resources(netlist, TOOLCHAIN)
    tiles = {name: usage.bram36 for name, usage in resources.modules.items()}
    assert tiles == {"encoder": 0.5, "reservoir": 1, "readout": 0.5, "decision": 0, "bus": 0}
    assert resources.lut == sum(usage.lut for usage in resources.modules.values())
    assert resources.modules["bus"].ff == 16


def test_only_the_wide_adder_has_a_carry_chain(netlist):
    modules = netlist.get_modules_by_cell()
    carries = (modules[name] for name, cell in netlist.cells.items() if cell["type"] == "CARRY4")
    assert Counter(carries) == {"bus": 4}


def test_a_ram_holds_its_memorys_words_with_separate_parity_bits(netlist):
    modules = netlist.get_modules_by_cell()
    (ram,) = (
        c for n, c in netlist.cells.items() if TOOLCHAIN.has_ram(c) and modules[n] == "readout"
    )
    data, parity = (int(ram["parameters"][name], 2) for name in ("INIT_00", "INITP_00"))
    for address in range(16):
        word = pow(address + 2, 77, 2**61 - 1) % 2**18
        assert data >> 16 * address & 0xFFFF == word & 0xFF | word >> 1 & 0xFF00
        assert parity >> 2 * address & 3 == word >> 8 & 1 | word >> 16 & 2


def test_a_rams_output_starts_and_resets_at_zero_which_is_all_that_nextpnr_writes(netlist):
    rams = filter(TOOLCHAIN.has_ram, netlist.cells.values())
    values = ("INIT_A", "INIT_B", "SRVAL_A", "SRVAL_B")
    assert {int(ram["parameters"][name], 2) for ram in rams for name in values} == {0}


@pytest.mark.parametrize(
    "change",
    [
        {"type": "DSP48E1"},
        {"type": "RAMB36E1"},
        {"type": "SRL16E"},
        {"type": "IOBUF"},
        {"type": "OBUFT", "connections": {"T": [7]}},
        {"type": "RAM64M"},
        {"type": "$mul"},
        {"parameters": {"RAM_MODE": "SDP"}},
        {"parameters": {"READ_WIDTH_A": "100100"}},
    ],
)
def test_a_primitive_that_the_tools_get_wrong_is_rejected(netlist, change):
    ram = next(filter(TOOLCHAIN.has_ram, netlist.cells.values()))
    ram.update(change)
    with pytest.raises(BuildError, match="does not trust") as rejection:
        check_primitives(netlist, TOOLCHAIN)
    assert f"1 {ram['type']}." in str(rejection.value)


def test_two_functions_in_one_lut_count_as_one(tmp_path):
    bels = ["X1Y1/SLICE_X0Y0.A5LUT", "X1Y1/SLICE_X0Y0.A6LUT", "X1Y1/SLICE_X1Y0.A5LUT"]
    cells = {
        bel: {"type": "SLICE_LUTX", "attributes": {"NEXTPNR_BEL": bel}, "connections": {}}
        for bel in bels
    }
    top = {"attributes": {"top": "1"}, "cells": cells}
    (tmp_path / "routed.json").write_text(json.dumps({"modules": {"top": top}}))
    assert count_resources(Netlist(tmp_path / "routed.json"), TOOLCHAIN).lut == 2


def test_a_truncated_netlist_is_an_error_that_names_it(synthesis_directory, tmp_path):
    (tmp_path / "cut.json").write_bytes((synthesis_directory / NETLIST_FILE).read_bytes()[:5000])
    with pytest.raises(BuildError, match=r"cut\.json unreadable"):
        Netlist(tmp_path / "cut.json")


def test_a_netlist_that_is_too_large_is_rejected_with_its_size():
    available = Usage(lut=100, bram36=140)
    require_fit(Resources(lut=100, bram36=140, available=available), TOOLCHAIN.board)
    with pytest.raises(BuildError, match=r"needs 140\.5 BRAM36 of 140.*fewer lanes"):
        require_fit(Resources(lut=1, bram36=140.5, available=available), TOOLCHAIN.board)
