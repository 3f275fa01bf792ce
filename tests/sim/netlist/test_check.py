"""The check passes a real netlist, and fails it after one fault is injected."""

import random
from dataclasses import replace

import numpy as np
import pytest

from bench.netlist_faults import (
    TOOLCHAIN,
    invert_bits,
    list_lut_sites,
    list_memory_sites,
    run_check,
    synthesise_design,
    with_parameters,
)
from intesn.errors import BuildError, MismatchError
from intesn.hardware.design import Design
from intesn.sim.examples import random_network
from intesn.sim.netlist.simulator import Simulator
from intesn.sim.netlist.stimulus import generate_level_sweep

# Eight full rows and 32 levels: every stored bit matters. Only winners reach the bus.
DESIGN = Design(random_network(neurons=16, levels=32, input_bits=8), lanes=2)


@pytest.fixture(scope="module")
def synthesis(tmp_path_factory):
    return synthesise_design(DESIGN, tmp_path_factory.mktemp("netlist"))


@pytest.fixture
def top(synthesis):
    return synthesis[0]


def test_the_real_netlist_passes_and_its_switching_is_measured_at_full_rate(top):
    activity = run_check(top, DESIGN)
    assert activity.cycles == 512 * DESIGN.rows
    assert 0.02 < activity.ff_toggle < 0.5
    assert 0.02 < activity.lut_toggle < 0.5
    assert 0 < activity.bram_toggle < activity.bram_enable <= 1


def test_toggles_are_counted_as_a_trace_of_every_net_shows_them(top):
    simulator = Simulator(top, TOOLCHAIN.cell_library)
    simulator.set("FCLKRESETN", 0b1111)
    simulator.set("MAXIGP0ARVALID", 1)
    simulator.set("MAXIGP0RREADY", 1)
    simulator.tick()
    machine = simulator.machine
    before, trace = machine.toggles.copy(), [machine.values.copy()]
    for _ in range(100):
        simulator.tick()
        trace.append(machine.values.copy())
    changes = np.diff(np.array(trace, bool), axis=0).sum(axis=0)
    assert changes.sum() > 100
    assert np.array_equal(machine.toggles - before, changes)


def test_a_changed_lut_in_the_reservoir_is_detected(synthesis):
    top, modules = synthesis
    sites = [site for site in list_lut_sites(top) if modules[site[0]] == "reservoir"]
    for site in random.Random(0).sample(sites, 3):
        with pytest.raises(MismatchError, match="netlist is wrong"):
            run_check(invert_bits(top, *site), DESIGN)


def test_a_wrong_low_bit_of_one_score_is_detected_though_only_winners_leave_the_core(top):
    """The bus's side of the register is unchanged, so no winner changes."""
    name = "core.score_probe__payload"
    low, second, *others = top["netnames"][name]["bits"]
    faulty = top | {"netnames": top["netnames"] | {name: {"bits": [second, low, *others]}}}
    with pytest.raises(MismatchError, match=r"score 0 is -?\d+ where the model has"):
        run_check(faulty, DESIGN)


@pytest.mark.parametrize(("memory", "message"), [("items", "state|self-test"), ("bank", "weight")])
def test_one_flipped_memory_bit_is_detected(top, memory, message):
    sites = [site for site in list_memory_sites(top) if memory in site[0]]
    for site in random.Random(0).sample(sites, 5):
        with pytest.raises(MismatchError, match=message):
            run_check(invert_bits(top, *site), DESIGN)


def test_other_weights_at_power_up_are_caught(top):
    readout = DESIGN.network.readout
    bias = readout.bias ^ np.array([0, 0, 1])
    other = replace(DESIGN.network, readout=replace(readout, bias=bias))
    with pytest.raises(MismatchError, match="weight word"):
        run_check(top, Design(other, DESIGN.lanes))


def test_a_port_collision_is_named(top):
    name = next(name for name in top["cells"] if "reservoir.words" in name)
    faulty = with_parameters(top, name, WRITE_MODE_A="WRITE_FIRST", WRITE_MODE_B="WRITE_FIRST")
    cell = faulty["cells"][name]
    shared_address = dict.fromkeys(
        ["ADDRARDADDR", "ADDRBWRADDR"], cell["connections"]["ADDRARDADDR"]
    )
    cell["connections"] = cell["connections"] | shared_address
    with pytest.raises(MismatchError, match=r"both ports of block RAM \S*reservoir"):
        run_check(faulty, DESIGN)


def test_a_netlist_without_its_probes_is_rejected(top):
    names = {name: wire for name, wire in top["netnames"].items() if "score_probe" not in name}
    with pytest.raises(BuildError, match="score_probe"):
        run_check(top | {"netnames": names}, DESIGN)


def test_the_sweep_puts_every_tap_at_every_level_that_it_can_reach():
    network = random_network(channels=3, lags=(0, 1, 7), levels=20, input_bits=10)
    pieces = generate_level_sweep(network, 1000)
    for tap in network.encoder.taps:
        ends = [piece.samples[[0, -1], tap.channel].tolist() for piece in pieces]
        values = [last - first if tap.lag else first for first, last in ends]
        levels = {(value - tap.offset) * tap.gain >> tap.shift for value in values}
        possible = range(-1023, 1024) if tap.lag else range(-512, 512)
        reachable = {(value - tap.offset) * tap.gain >> tap.shift for value in possible}
        assert levels >= reachable & set(range(20))
    assert 15 <= sum(len(piece.samples) for piece in generate_level_sweep(network, 30)) <= 30
