"""Measure speed, area and energy. The exit status is 1 if a target is missed."""

import argparse
import sys
from functools import partial
from pathlib import Path

from bench.speed import hardware, interfaces, model

PARTS = {"model": model.measure_model, "interfaces": interfaces.measure_interfaces} | {
    name: partial(hardware.measure_build, name=name) for name in hardware.BUILDS
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.speed", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (all)")
    parser.add_argument("--out", type=Path, default=Path("fpga/speed"), metavar="DIR")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part named {', '.join(sorted(unknown))}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    missed = False
    for part in arguments.parts or PARTS:
        for metric in PARTS[part](arguments.out):
            print(metric, flush=True)
            missed |= not metric.meets_target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
