"""The place-and-route attempts, against a fake that prints what nextpnr prints."""

import pytest

from intesn.errors import BuildError
from intesn.platforms.boards import BOARDS
from intesn.platforms.families.ecp5.toolchain import Ecp5Toolchain
from intesn.platforms.flow.open_flow import retry_place_and_route
from intesn.platforms.flow.process import Tool

HOLD_VIOLATION = """Warning: Hold/min time violation for clock 'posedge fclk':
Info:   clk-to-q  0.30  0.30 Source ff.Q
Info:    routing  0.31  0.61 Net data (57,42) -> (59,46)
Info:       hold -0.67 -0.05 Source ram.DIADI15
Info: Max frequency for clock 'fclk': 236.00 MHz (PASS at 200.00 MHz)"""
ROUTED = "Info: Routing complete."
FAKE_NEXTPNR = """
import json, sys, time
def get_option(name):
    return sys.argv[sys.argv.index(name) + 1]
with open("seeds", "a") as seeds:
    print(get_option("--seed"), file=seeds)
fmax, log = OUTCOMES[len(open("seeds").readlines()) - 1]
print(log, flush=True)
if "wires=" in log:
    time.sleep(600)
if not fmax:
    sys.exit(1)
top = {"attributes": {"top": 1}, "cells": {}}
json.dump({"modules": {"top": top}}, open(get_option("--write"), "w"))
steps = [("clk-to-q", 2.5, "ram"), ("routing", 1, "a"), ("logic", 0.5, "a"), ("setup", 0.1, "sum")]
path = [{"type": kind, "delay": delay, "to": {"cell": cell}} for kind, delay, cell in steps]
paths = [{"from": "posedge fclk", "to": "posedge fclk", "path": path}]
report = {"fmax": {"fclk": {"achieved": fmax}}, "critical_paths": paths}
json.dump(report, open(get_option("--report"), "w"))
"""


@pytest.fixture
def route(install_program, tmp_path, monkeypatch):
    monkeypatch.setattr(Ecp5Toolchain, "find_nextpnr", lambda _: Tool("nextpnr", ("nextpnr",)))

    def run_attempts(*outcomes, cell_count=1000):
        install_program("nextpnr", f"OUTCOMES = {outcomes!r}\n{FAKE_NEXTPNR}")
        timing, _ = retry_place_and_route(
            Ecp5Toolchain(BOARDS["ulx3s"], print), tmp_path, 200, cell_count, 0
        )
        seeds = (tmp_path / "seeds").read_text().splitlines()
        assert len(set(seeds)) == len(seeds) == len(outcomes)
        return timing

    return run_attempts


def test_an_attempt_that_meets_timing_is_the_last(route):
    timing = route((250, ROUTED))
    assert (timing.met, timing.fmax_mhz, timing.wns_ns, timing.whs_ns) == (True, 250, 1, None)
    path = timing.critical_path
    assert (path.source, path.destination, path.delay_ns, path.logic_levels) == ("ram", "sum", 4, 1)


def test_a_hold_violation_is_retried_although_setup_is_met(route):
    assert route((236, ROUTED + HOLD_VIOLATION), (201, ROUTED)).fmax_mhz == 201


def test_a_hold_violation_in_every_attempt_fails_timing(route):
    timing = route(*[(236, ROUTED + HOLD_VIOLATION)] * 2, cell_count=50_000)
    assert (timing.met, timing.whs_ns) == (False, -0.05)


def test_a_hold_violation_that_routing_fixed_does_not_count(route):
    assert route((236, HOLD_VIOLATION + ROUTED)).met


def test_a_small_timing_miss_is_retried_while_a_retry_may_close_it(route):
    timing = route((185, ROUTED), (189, ROUTED), (170, ROUTED))
    assert (timing.met, timing.fmax_mhz) == (False, 189)


def test_a_miss_is_reported_if_later_attempts_fail(route):
    assert route((195, ROUTED), (0, "ERROR: Unable to place"), cell_count=30_000).fmax_mhz == 195


def test_a_large_miss_is_not_retried(route):
    assert route((120, ROUTED)).met is False


def test_an_unroutable_placement_is_retried(route):
    assert route((0, "Info:     iter=200 wires=5 overused=1"), (210, ROUTED)).met


def test_a_clock_that_ripping_up_cannot_reach_is_measured_without_it(route):
    stalled_log = "Info:     iter=15 wires=5 overused=1 overuse=1 tmgfail=900 archfail=NA"
    assert route((0, stalled_log), (150, ROUTED)).fmax_mhz == 150


def test_when_placement_keeps_failing_the_message_has_the_cause_and_a_next_step(route):
    with pytest.raises(BuildError, match=r"Unable to place.*nextpnr\.log.*fewer lanes"):
        route(*[(0, "ERROR: Unable to place cell 'x'")] * 2)
