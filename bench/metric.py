"""A benchmark metric with its target range, and timers for functions and subprocesses."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Metric:
    name: str
    value: float
    unit: str = ""
    minimum: float | None = None
    maximum: float | None = None

    @property
    def meets_target(self) -> bool:
        too_low = self.minimum is not None and self.value < self.minimum
        return not too_low and (self.maximum is None or self.value <= self.maximum)

    def __str__(self) -> str:
        bounds = {">=": self.minimum, "<=": self.maximum}
        target = " ".join(
            f"{sign} {bound:,g}" for sign, bound in bounds.items() if bound is not None
        )
        verdict = ("met" if self.meets_target else "MISSED") if target else ""
        value = f"{self.value:,.0f}" if self.value >= 1000 else f"{self.value:.3g}"
        return f"{self.name:<62} {value:>12} {self.unit:<10} {target:<12} {verdict}".rstrip()


def time_best_run(function: Callable[[], object], repeat_count: int = 3) -> float:
    """Return the shortest of several run times in seconds, which excludes compilation."""
    times = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def run_python(*arguments: object, directory: Path | None = None) -> tuple[float, float]:
    """Run a new interpreter, and return its seconds and peak megabytes, children included.

    Linux reports at least the resident size that this process had when it forked.
    """
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, usage.ru_maxrss / 1024
