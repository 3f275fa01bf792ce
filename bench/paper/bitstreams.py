"""ZedBoard bitstreams of recall with 16 heads and of the Mackey-Glass generator."""

from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

import intesn
from bench.paper import generators, hardware, recall
from bench.paper.experiment import Options, Row, try_measurement
from intesn.network import Network

COLUMNS = (
    *("design", "neurons", "lanes", "lut", "ff", "bram36"),
    *("clock_mhz", "fmax_mhz", "cycles_per_step", "bitstream"),
)


def build_bitstream(network: Network, lanes: int, out: Path) -> Row:
    report = intesn.build(
        network, board=hardware.BOARD, lanes=lanes, clock_mhz=hardware.CLOCK_MHZ, out=out
    )
    row = {"neurons": network.neurons, "lanes": lanes, **network.notes}
    return row | hardware.summarise_report(report) | {"bitstream": str(out / "intesn.bit")}


def run(options: Options) -> list[Row]:
    history, _ = generators.make_series("Mackey-Glass")
    generator = generators.train_intesn(history, seed=0)
    designs = ("generator", generator, 4), ("recall-16", recall.train_one_bit_network(), 1)
    return [
        {"design": name}
        | try_measurement(name, partial(build_bitstream, network, lanes, options.out / name))
        for name, network, lanes in designs
    ]


def plot_figures(rows: list[Row]) -> dict[str, Figure]:
    return {}
