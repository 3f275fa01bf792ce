"""Area, time, power and energy of recall (Tables II to V, Fig. 10), estimated by the open flow.

Both networks sit in the same Zynq shell at the paper's clock, and neither uses a DSP.
"""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from matplotlib.figure import Figure

from bench.paper import float_esn, recall
from bench.paper.experiment import (
    COLOURS,
    Options,
    Row,
    add_legend,
    create_panels,
    select_rows,
    try_measurement,
)
from bench.paper.fixed_esn.check import check_fixed_esn
from bench.paper.fixed_esn.circuit import FixedEsnCore
from bench.paper.fixed_esn.model import train_fixed_esn
from intesn.errors import BuildError
from intesn.hardware.design import Design
from intesn.numeric import Integers
from intesn.platforms.boards import find_board
from intesn.platforms.flow.open_flow import implement_circuit
from intesn.platforms.presets import select_design
from intesn.platforms.ps7 import ZynqTop
from intesn.platforms.reports import Report, Throughput, write_report
from intesn.rtl.core import Core
from intesn.sim import Measurement, check_core
from intesn.sim.amaranth_engine import AmaranthEngine
from intesn.training.recall import train_recall

COLUMNS = (
    *("network", "neurons", "accuracy", "lut", "ff", "bram36", "fmax_mhz"),
    *("cycles_per_step", "latency_cycles", "task_s", "total_w", "task_j"),
)
NETWORKS = {
    "host-esn": ("Software ESN, timed on the host", "grey"),
    "fixed-esn": ("Fixed-point ESN", COLOURS["esn"]),
    "intesn": ("intESN", COLOURS["intesn"]),
}
BOARD = "zedboard"
CLOCK_MHZ = 100
DELAY = 8
TRAINING_STEPS = recall.HARDWARE_TRAINING_STEPS
TASK_STEPS = 3000  # The paper's Table III divided by its Table IV.
ESN_LANES = 36  # With the shell, this many lanes take about the LUTs of the paper's intESN.


def summarise_report(report: Report) -> Row:
    resources, throughput = report.resources, report.throughput
    return {
        "lut": resources.lut,
        "ff": resources.ff,
        "bram36": resources.bram36,
        "dsp": resources.dsp,
        "clock_mhz": report.timing.clock_mhz,
        "fmax_mhz": report.timing.fmax_mhz,
        "cycles_per_step": throughput.cycles_per_step,
        "latency_cycles": throughput.latency_cycles,
        "total_w": report.power.total_w,
        "fabric_w": report.power.fabric_w,
    }


def measure_build(design: Design, core: Any, measurement: Measurement, directory: Path) -> Row:
    top = ZynqTop(design, CLOCK_MHZ * 1e6, core)
    report = implement_circuit(top, find_board(BOARD), CLOCK_MHZ, directory)
    report = replace(report, throughput=Throughput(**vars(measurement)))
    write_report(report, directory)
    if not report.timing.met:
        raise BuildError(f"timing is not met at {CLOCK_MHZ} MHz; the logs are in {directory}")
    seconds = TASK_STEPS * measurement.cycles_per_step / (CLOCK_MHZ * 1e6)
    row = summarise_report(report)
    return row | {"task_s": seconds, "task_j": seconds * row["total_w"]}


def measure_host_esn(neurons: int, tokens: Integers) -> Row:
    """Measure reservoirpy with one head, in processor time. The host's power is not known."""
    rng, one_hot = np.random.default_rng(0), np.eye(recall.TOKENS)
    node = recall.create_float_reservoir("esn", neurons, rng)
    training = rng.integers(recall.TOKENS, size=TRAINING_STEPS)
    readout = float_esn.fit_readout(
        node.run(one_hot[training]), one_hot[np.roll(training, DELAY)], 0
    )
    start = time.process_time()
    winners = float_esn.apply_readout(readout, node.run(one_hot[tokens])).argmax(axis=1)
    seconds = (time.process_time() - start) * TASK_STEPS / len(tokens)
    return {"accuracy": compute_recall_accuracy(winners, tokens), "task_s": seconds}


def measure_fixed_esn(design: Design, tokens: Integers, directory: Path) -> Row:
    """Build a conventional ESN with the neuron count and the ports of ``design``."""
    esn = train_fixed_esn(design.network.neurons, DELAY, TRAINING_STEPS)
    engine = AmaranthEngine(cast(Core, FixedEsnCore(esn, design, lanes=ESN_LANES)))
    measurement = check_fixed_esn(esn, engine, [tokens[:1], tokens[1:4]])
    accuracy = compute_recall_accuracy(
        esn.compute_scores(esn.compute_states(tokens)).argmax(axis=1), tokens
    )
    core = FixedEsnCore(esn, design, lanes=ESN_LANES)
    return {"lanes": ESN_LANES, "accuracy": accuracy} | measure_build(
        design, core, measurement, directory
    )


def measure_intesn(design: Design, directory: Path) -> Row:
    row = {"lanes": design.lanes, "accuracy": design.network.notes["accuracy"]}
    return row | measure_build(design, Core(design), check_core(design), directory)


def compute_recall_accuracy(winners: Integers, tokens: Integers) -> float:
    return float(np.mean(winners[DELAY:] == tokens[:-DELAY]))


def run(options: Options) -> list[Row]:
    tokens, rows = np.random.default_rng(1).integers(recall.TOKENS, size=20_000), []
    for neurons in recall.SIZES:
        network = train_recall(neurons, delays=(DELAY,), tokens=TRAINING_STEPS)
        design = select_design(network, find_board(BOARD), "compact")
        jobs = {
            "host-esn": partial(measure_host_esn, neurons, tokens),
            "fixed-esn": partial(
                measure_fixed_esn, design, tokens, options.out / f"fixed-esn-{neurons}"
            ),
            "intesn": partial(measure_intesn, design, options.out / f"intesn-{neurons}"),
        }
        for name, job in jobs.items():
            rows.append(
                {"network": name, "neurons": neurons} | try_measurement(f"{name}, N={neurons}", job)
            )
    return rows


def plot_figures(rows: list[Row]) -> dict[str, Figure]:
    figure, axes = create_panels(1, 2, (8, 3.3))
    quantities = {"task_s": "Time (ms)", "task_j": "Estimated energy (mJ)"}
    for panel, (key, axis) in zip(axes, quantities.items(), strict=True):
        for network, (label, colour) in NETWORKS.items():
            network_rows = [row for row in select_rows(rows, network=network) if key in row]
            if network_rows:
                line = (
                    [row["neurons"] for row in network_rows],
                    [1000 * row[key] for row in network_rows],
                )
                panel.semilogy(*line, "o-", color=colour, label=label)
        panel.set(xlabel="Neurons", xticks=recall.SIZES, ylabel=axis)
        panel.yaxis.set_major_formatter("{x:g}")
        panel.grid(axis="y", color="0.9")
    figure.suptitle(f"Recalling {TASK_STEPS:,} tokens, with the circuits at {CLOCK_MHZ} MHz")
    add_legend(figure)
    return {"hardware": figure}
