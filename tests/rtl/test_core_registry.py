"""A new core is one package and one registration, and no other code depends on its name."""

import ast
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from amaranth import Array, Cat, Const, Module, Mux, Signal

from intesn.hardware import plans
from intesn.hardware.design import Design
from intesn.hardware.plans.base import PAPER_LIMITS, CorePlan
from intesn.network import Encoder, Network, Readout, Reference, TableCode, Tap
from intesn.network.vectors import check_vectors
from intesn.platforms.boards import BOARDS
from intesn.platforms.presets import compute_sample_rate, select_design
from intesn.platforms.size import predict_size
from intesn.rtl.bus import ZynqSystem
from intesn.rtl.common.cost import LogicCost
from intesn.rtl.common.pipeline import saturate_value
from intesn.rtl.common.ports import make_scores_layout
from intesn.rtl.core import Core, create_core
from intesn.sim import RtlBackend, check_core
from intesn.sim.amaranth_pins import AmaranthPins
from intesn.sim.examples import random_network
from intesn.sim.processor import Processor, run_self_test

ROOT = Path(__file__).parents[2]
ZEDBOARD = BOARDS["zedboard"]
NEURON = LogicCost(fixed=(10, 3))
NETWORK = Network(
    task="regress",
    encoder=Encoder(
        channels=1,
        input_bits=1,
        levels=2,
        taps=(Tap(offset=-1),),
        code=TableCode(table=[[[1, -1, -1], [-1, -1, 1]]]),
    ),
    kappa=3,
    features="state",
    readout=Readout(weights=[[3, -4, 1]], bias=[2], weight_bits=3, bias_bits=3),
)


@dataclass(eq=False)
class TinyPlan(CorePlan):
    """A core for one-bit samples that computes a whole step in one cycle."""

    circuit = f"{__name__}:TinyCore"
    cost_model = f"{__name__}:estimate_tiny_cost"
    presets: ClassVar = {"compact": PAPER_LIMITS, "fastest": PAPER_LIMITS}
    steps_per_cycle, mean_step_cycles, weight_address_bits = Fraction(1), 1, 2
    network: Network
    lanes: int
    baked: bool

    @staticmethod
    def supports_network(network):
        return network.encoder is NETWORK.encoder

    def count_cycles(self, step_count):
        return step_count

    def build_weight_image(self):
        words = np.append(self.network.readout.weights, self.network.readout.bias)
        return np.arange(len(words)), words % 8

    def get_word_widths(self, addresses):
        return np.full(len(addresses), 3)

    @property
    def probe_width(self):
        return self.network.neurons

    def decode_states(self, probe_rows):
        return probe_rows


class TinyCore(Core):
    latency = queue_depth = 1

    def __init__(self, design):
        self._add_ports(design, make_scores_layout(design.network))

    def elaborate(self, platform):
        m, network, port = Module(), self._design.network, self.weights
        image = self._design.weight_image()[1].tolist()
        words = Array(Signal(3, init=word, reset_less=True) for word in image)
        m.d.sync += [
            port.ready.eq(port.valid & ~port.ready),
            port.read_data.eq(words[port.address]),
        ]
        with m.If(port.valid & port.write):
            m.d.sync += words[port.address].eq(port.write_data)

        old, states = Signal.like(self.state_probe.payload), self.state_probe.payload
        for neuron, (low_item, high_item) in enumerate(network.encoder.code.table[0].T.tolist()):
            total = old[neuron - 1] + Mux(self.i.p.sample[0], low_item, high_item)
            m.d.comb += states[neuron].eq(saturate_value(m, total, -network.kappa, network.kappa))
        features = [*states, Const(1)]
        score = sum(word.as_signed() * x for word, x in zip(words, features, strict=True))
        transfer = self.i.valid & self.i.ready
        m.d.comb += [
            self.i.ready.eq(~self.o.valid | self.o.ready),
            self.idle.eq(~self.o.valid),
            Cat(self.state_probe.valid, self.score_probe.valid).eq(transfer.replicate(2)),
            self.score_probe.payload[0].eq(score),
        ]
        with m.If(self.i.ready):
            m.d.sync += self.o.valid.eq(self.i.valid)
        with m.If(transfer):
            m.d.sync += old.eq(Mux(self.i.p.last, 0, states))
            m.d.sync += [self.o.p.scores[0].eq(score), self.o.p.last.eq(self.i.p.last)]
        return m


def estimate_tiny_cost(design, cost):
    cost.reservoir.add_logic(NEURON, design.network.neurons)


@pytest.fixture
def tiny_design(monkeypatch):
    monkeypatch.setattr(plans, "CORE_PLANS", [TinyPlan, *plans.CORE_PLANS])
    return select_design(NETWORK, ZEDBOARD, "compact")


def test_a_registered_core_runs_its_networks_and_no_others(tiny_design):
    assert type(create_core(tiny_design)) is type(Core(tiny_design)) is TinyCore
    assert not isinstance(create_core(Design(random_network(), 1)), TinyCore)
    assert vars(check_core(tiny_design)) == {"cycles_per_step": 1, "latency_cycles": 1}
    retrained = replace(NETWORK, readout=replace(NETWORK.readout, weights=[[-2, 1, 3]]))
    backend = RtlBackend(tiny_design, engine="amaranth", stalls=0.4)
    backend.load_weights(retrained)
    pieces = check_vectors(NETWORK, (20,))
    assert np.array_equal(backend.run(pieces)[0].scores, Reference(retrained).run(pieces)[0].scores)
    assert backend.mismatches == 0


def test_the_driver_runs_a_registered_core_through_the_bus(tiny_design):
    processor = Processor(AmaranthPins(ZynqSystem(tiny_design, 200e6)))
    pieces = check_vectors(NETWORK, (9,))
    (results,) = run_self_test(processor, tiny_design, weight_sample=2).run(pieces)
    assert np.array_equal(results.scores, Reference(NETWORK).run(pieces)[0].scores)


def test_the_size_predictor_uses_a_registered_cost_model(tiny_design):
    size = predict_size(tiny_design, "ecp5")
    assert (size.core_lut, size.parts["reservoir"]) == (30, (30, 0))


def test_a_core_may_accept_several_samples_per_cycle(tiny_design, monkeypatch):
    monkeypatch.setattr(TinyPlan, "steps_per_cycle", Fraction(4))
    assert compute_sample_rate(tiny_design, ZEDBOARD, 200) == 800e6
    assert predict_size(tiny_design).cycles_per_step == 0.25


def find_core_references(source):
    """Return the names, modules and comparisons by which ``source`` could tell the cores apart."""
    names, packages = set(), set()
    for plan_class in plans.CORE_PLANS:
        module, _, circuit = plan_class.circuit.partition(":")
        names |= {plan_class.__name__, circuit}
        packages.add(module.rpartition(".")[0] + ".")
    references = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths = [f"{prefix}{alias.name}." for alias in node.names]
            references += [path for path in paths if path.startswith(tuple(packages))]
        elif isinstance(node, ast.Compare | ast.Match):
            text = ast.unparse(node)
            references += [text] * ("plan.circuit" in text or "plan.cost_model" in text)
        references += names.intersection(
            getattr(node, field, None) for field in ("id", "attr", "name")
        )
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            references += names & {node.value}
    return references


@pytest.mark.parametrize(
    "source",
    [
        "isinstance(design.plan, BlockPlan)",
        "from intesn.rtl.ring import core",
        "type(core).__name__ == 'RingCore'",
        "'block' in design.plan.circuit",
    ],
)
def test_the_scan_finds_a_reference_to_a_core(source):
    assert find_core_references(source)


def test_no_code_outside_a_core_refers_to_it():
    owners = [ROOT / "src/intesn/hardware/plans/__init__.py"]
    for plan_class in plans.CORE_PLANS:
        name = plan_class.__module__.rpartition(".")[2]
        owners += [ROOT / f"src/intesn/hardware/plans/{name}.py", *ROOT.glob(f"rtl/{name}/*.py")]
    files = [
        file
        for directory in ("src/intesn", "rtl", "sim", "platforms")
        for file in (ROOT / directory).rglob("*.py")
        if file not in owners
    ]
    assert ROOT / "platforms/size.py" in files
    references = {file: find_core_references(file.read_text("utf-8")) for file in files}
    assert {file: names for file, names in references.items() if names} == {}
