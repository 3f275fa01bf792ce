"""The default classifier beside aeon's MiniROCKET: accuracy, time and memory, on one thread.

Each method runs on each data set in a new process, which compiles its kernels before it is timed.
The exit status is 1 if a target is missed.
"""

import argparse
import multiprocessing
import resource
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import intesn
from bench.paper.datasets import NAMES, load_splits
from intesn.numeric import Floats

# The classification data sets that aeon ships, apart from those of the paper.
AEON_DATASETS = (
    "ACSF1",
    "ArrowHead",
    "BasicMotions",
    "Covid3Month_disc",
    "GunPoint",
    "ItalyPowerDemand",
    "OSULeaf",
    "PickupGestureWiimoteZ",
    "UnitTest",
)
GROUPS = {"paper": tuple(NAMES), "aeon": AEON_DATASETS}
MIN_SPEEDUP, MAX_GIGABYTES, MAX_OUTLIER_COST = 5, 2, 1


@dataclass(frozen=True)
class Measurement:
    """Means over the seeds, and the peak memory. The times cover ``fit`` and ``predict``."""

    accuracy: float
    seconds: float
    cpu_seconds: float
    gigabytes: float


def pad_cases(cases: list[Floats], length: int) -> Floats:
    return np.stack([np.pad(case, [(0, length - len(case)), (0, 0)]) for case in cases])


def prepare_method(method: str, name: str) -> tuple[Callable[..., Any], Any, Any, Any, Any]:
    """Return the classifier class, then the training and test cases and labels in its layout."""
    train, test = load_splits(name)
    cases: list[Any] = [train.cases, test.cases]
    # MiniROCKET needs equal lengths, and a handwritten character's length leaks its class.
    if method == "minirocket" or name == "CharacterTrajectories":
        longest = max(map(len, train.cases + test.cases))
        cases = [pad_cases(part, longest) for part in cases]
    if method == "minirocket":
        from aeon.classification.convolution_based import MiniRocketClassifier

        classifier_class = MiniRocketClassifier
        cases = [np.ascontiguousarray(part.swapaxes(1, 2)) for part in cases]
    else:
        classifier_class = intesn.IntESNClassifier
    return classifier_class, cases[0], train.labels, cases[1], test.labels


def inject_outlier(cases: list[Floats], seed: int) -> list[Floats]:
    rng = np.random.default_rng(seed)
    cases = [case.copy() for case in cases]
    case = cases[rng.integers(len(cases))]
    case[tuple(rng.integers(case.shape))] = -9999
    return cases


def measure_method(method: str, name: str, seed_count: int) -> Measurement:
    warnings.simplefilter("ignore")
    classifier_class, train, labels, test, y_true = prepare_method(method, name)
    runs = []
    with threadpool_limits(1):
        classifier_class(random_state=0).fit(train[:10], np.arange(10) % 2).predict(test[:2])
        for seed in range(seed_count):
            cases = inject_outlier(train, seed) if method == "outlier" else train
            wall_seconds, cpu_seconds_used = time.perf_counter(), time.process_time()
            predicted = classifier_class(random_state=seed).fit(cases, labels).predict(test)
            wall_seconds, cpu_seconds_used = (
                time.perf_counter() - wall_seconds,
                time.process_time() - cpu_seconds_used,
            )
            runs.append((100 * np.mean(predicted == y_true), wall_seconds, cpu_seconds_used))
    peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    accuracy, seconds, cpu_seconds = np.mean(runs, axis=0)
    return Measurement(accuracy, seconds, cpu_seconds, peak_gigabytes)


def measure_in_subprocess(method: str, name: str, seed_count: int) -> Measurement:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(measure_method, method, name, seed_count).result()


def print_row(
    name: str,
    intesn_result: Measurement,
    minirocket_result: Measurement,
    outlier_result: Measurement,
) -> None:
    cells = [
        "{:6.2f} {:7.2f} {:7.2f} {:5.2f}".format(*astuple(measurement))
        for measurement in (intesn_result, minirocket_result)
    ]
    print(f"{name:29} {cells[0]} | {cells[1]} | {outlier_result.accuracy:6.2f}", flush=True)


def summarise_measurements(column: Sequence[Measurement]) -> Measurement:
    accuracy, seconds, cpu_seconds, gigabytes = zip(*map(astuple, column), strict=True)
    return Measurement(np.mean(accuracy), sum(seconds), sum(cpu_seconds), max(gigabytes))


def compare_methods(names: Sequence[str], seed_count: int) -> list[str]:
    """Print a table of results, and return the targets that are missed."""
    units = f"{'%':>6} {'s':>7} {'CPU s':>7} {'GB':>5}"
    print(f"{'':29} {'intesn':28} | {'MiniROCKET':28} | one -9999")
    print(f"{'':29} {units} | {units} | {'%':>6}")
    rows = []
    for name in names:
        rows.append(
            [
                measure_in_subprocess(method, name, seed_count)
                for method in ("intesn", "minirocket", "outlier")
            ]
        )
        print_row(name, *rows[-1])
    intesn_result, minirocket_result, outlier_result = map(
        summarise_measurements, zip(*rows, strict=True)
    )
    print_row("mean, total, peak", intesn_result, minirocket_result, outlier_result)
    targets = {
        "as accurate as MiniROCKET": intesn_result.accuracy >= minirocket_result.accuracy,
        f"{MIN_SPEEDUP} times as fast": MIN_SPEEDUP * intesn_result.cpu_seconds
        <= minirocket_result.cpu_seconds,
        f"under {MAX_GIGABYTES} GB": intesn_result.gigabytes < MAX_GIGABYTES,
        "one -9999 costs under a point": intesn_result.accuracy - outlier_result.accuracy
        < MAX_OUTLIER_COST,
    }
    return [target for target, met in targets.items() if not met]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.accuracy", description=__doc__)
    parser.add_argument("sets", nargs="*", help="paper, aeon, or a set's name (both groups)")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    failed = False
    for group in arguments.sets or GROUPS:
        for target in compare_methods(GROUPS.get(group, [group]), arguments.seeds):
            print(f"missed on {group}: {target}")
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
