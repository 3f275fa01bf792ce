"""Windows with no overlap and with a hop of a quarter: accuracy, rate and latency on sensor data.

The data is in the directory that INTESN_DATA names. Cycles are counted in simulation.
"""

import argparse
import os
from pathlib import Path

import numpy as np

from intesn.hardware.design import Design
from intesn.sim import check_core
from intesn.training_files import train_on_file

SETS = {"watch": 100, "bearings-48k": 2048, "bearings-12k": 1024}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--neurons", type=int, default=256)
    parser.add_argument("--lanes", type=int, default=4)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    print("| Data | Window | Hop | Accuracy | Cycles per sample | Latency, cycles |")
    print("| --- " * 6 + "|")
    for name in arguments.sets:
        directory, window = Path(os.environ["INTESN_DATA"], "sensors", name), SETS[name]
        train, test = (next(directory.glob(f"{part}*")) for part in ("train", "test"))
        for hop in window, window // 4:
            options = {"test": test, "window": window, "hop": hop, "neurons": arguments.neurons}
            runs = [train_on_file(train, seed=seed, **options) for seed in range(arguments.seeds)]
            accuracy = np.mean([network.notes["accuracy"] for network in runs])
            measurement = check_core(Design(runs[0], arguments.lanes))
            cells = (
                window,
                hop,
                f"{accuracy:.1%}",
                measurement.cycles_per_step,
                measurement.latency_cycles,
            )
            print(f"| {name} |", *(f"{cell} |" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
