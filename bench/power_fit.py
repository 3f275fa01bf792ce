"""Fit the power estimate to public Vivado reports, and score it on held-out repositories.

    INTESN_DATA=... python bench/power_fit.py [DIRECTORY ...]

Prints the coefficients for ``platforms/reports/power.py``. Further report directories are not
fitted, but scored with the current coefficients.
"""

import argparse
import csv
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares, nnls
from scipy.stats import siegelslopes

from intesn.platforms.reports import Report, estimate_power, read_report
from intesn.platforms.reports.power import Calibration, compute_mean_clock_mhz

MIN_SCORED_W = 0.010
PRINTED_RESOLUTION_W = 0.001


@dataclass(frozen=True)
class Build:
    name: str
    repository: str
    report: Report
    mhz: float

    @property
    def fabric_w(self) -> float:
        return self.report.power.fabric_w or 0

    @property
    def load(self) -> NDArray[Any]:
        """Flip-flops, LUTs, block RAM tiles and DSPs, each times the clock in MHz."""
        usage = self.report.resources
        return np.array([usage.ff, usage.lut, usage.bram36, usage.dsp], float) * self.mhz

    @property
    def parts_w(self) -> NDArray[Any]:
        """The watts for each entry of ``load``."""
        groups = ("clocks",), ("logic", "signals"), ("bram",), ("dsp",)
        parts = self.report.power.parts_w
        return np.array([sum(parts.get(part, 0) for part in group) for group in groups])


Predictor = Callable[[Build], float]
FitMethod = Callable[[Sequence[Build]], Predictor]


def read_builds(directory: Path) -> list[Build]:
    """Read the builds whose clocks reach their logic. Vivado's power is invalid for the rest."""
    with (directory / "SOURCES.tsv").open(encoding="utf-8") as file:
        origins = {
            row["short_name"]: row["repository"] for row in csv.DictReader(file, delimiter="\t")
        }
    builds = []
    for name, repository in origins.items():
        report = read_report(directory / name)
        if report.timing.critical_path and (mhz := compute_mean_clock_mhz(report.timing)):
            builds.append(Build(name, repository, report, mhz))
    return builds


def _compute_rates(builds: Sequence[Build], part: int) -> tuple[NDArray[Any], list[Build]]:
    """Return the microwatts per unit and MHz of the builds in which a part's power is printed."""
    used = [
        build
        for build in builds
        if build.parts_w[part] >= PRINTED_RESOLUTION_W and build.load[part]
    ]
    return np.array([1e6 * build.parts_w[part] / build.load[part] for build in used]), used


def fit_parts(builds: Sequence[Build]) -> Calibration:
    """Fit each part separately, with medians, because unknown activity spreads the rates."""
    rates, clocked = _compute_rates(builds, 0)
    ffs = np.array([build.report.resources.ff for build in clocked], float)
    exponent, scale = np.polyfit(np.log(ffs), np.log(rates * ffs), 1)
    lut, bram, dsp = (_compute_rates(builds, part)[0] for part in (1, 2, 3))
    powers = [build.report.power for build in builds]
    ps = [power.ps_w for power in powers if power.ps_w]
    dynamic, static = np.array([(power.dynamic_w, power.static_w) for power in powers], float).T
    leakage, intercept = siegelslopes(static, dynamic)
    residuals = static - intercept - leakage * dynamic
    return Calibration(
        clock_uw=float(np.exp(scale)),
        clock_exponent=float(exponent),
        lut_uw=float(np.median(lut)),
        # The block RAM with the highest power is assumed to be enabled in every cycle.
        bram_uw=float(bram.max()),
        bram_enable=float(np.median(bram) / bram.max()),
        dsp_uw=float(np.median(dsp)),
        ps_w=float(np.median(ps)),
        ps_range_w=(min(ps), max(ps)),
        static_w=float(intercept),
        leakage=float(leakage),
        static_span_w=(float(residuals.min()), float(residuals.max())),
        fabric_span=(1, 1),
    )


def fit_shipped_model(builds: Sequence[Build]) -> Predictor:
    calibration = fit_parts(builds)
    estimate = partial(calibration.estimate_parts, activity=calibration.typical_activity)
    return lambda build: sum(estimate(build.report.resources, build.mhz).values())


def _make_linear_method(
    solve: Callable[[Sequence[Build], NDArray[Any], NDArray[Any]], Any],
) -> FitMethod:
    def fit_predictor(builds: Sequence[Build]) -> Predictor:
        loads = np.array([build.load for build in builds])
        microwatts = solve(builds, loads, 1e6 * np.array([build.fabric_w for build in builds]))
        return lambda build: float(build.load @ microwatts) / 1e6

    return fit_predictor


def _make_log_method(loss: str) -> FitMethod:
    def solve_coefficients(_: Sequence[Build], loads: NDArray[Any], totals: NDArray[Any]) -> Any:
        start = np.log(np.median(totals) / loads.mean(axis=0) / loads.shape[1])
        fit = least_squares(
            lambda logs: np.log(loads @ np.exp(logs) / totals), start, loss=loss, f_scale=0.3
        )
        return np.exp(fit.x)

    return _make_linear_method(solve_coefficients)


def _make_per_part_method(centre: Callable[[NDArray[Any]], Any]) -> FitMethod:
    return _make_linear_method(
        lambda builds, *_: [centre(_compute_rates(builds, part)[0]) for part in range(4)]
    )


# All candidate forms of the model.
FIT_METHODS: dict[str, FitMethod] = {
    "total, non-negative least squares": _make_linear_method(lambda _, a, y: nnls(a, y)[0]),
    "total, relative error": _make_linear_method(
        lambda _, a, y: nnls(a / y[:, None], np.ones(len(y)))[0]
    ),
    "total, log error": _make_log_method("linear"),
    "total, robust log error": _make_log_method("soft_l1"),
    "by part, geometric mean": _make_per_part_method(lambda rates: np.exp(np.log(rates).mean())),
    "by part, median": _make_per_part_method(np.median),
    "by part, median, power-law clock (shipped)": fit_shipped_model,
}


def compute_held_out_ratios(method: FitMethod, builds: Sequence[Build]) -> dict[str, float]:
    """Return each scored build's estimate over Vivado's power, fitted without its repository."""
    scored = [build for build in builds if build.fabric_w >= MIN_SCORED_W]
    predictors = {
        repository: method([build for build in builds if build.repository != repository])
        for repository in {build.repository for build in scored}
    }
    return {build.name: predictors[build.repository](build) / build.fabric_w for build in scored}


def compute_errors(ratios: dict[str, float]) -> NDArray[Any]:
    return np.abs(np.array(list(ratios.values())) - 1)


def fit_best_method(builds: Sequence[Build]) -> Predictor:
    """Choose among the methods on ``builds`` alone, so that the choice is held out too."""
    scores = {
        method: np.median(compute_errors(compute_held_out_ratios(method, builds)))
        for method in FIT_METHODS.values()
    }
    return min(scores, key=scores.__getitem__)(builds)


def fit_calibration(builds: Sequence[Build]) -> Calibration:
    ratios = compute_held_out_ratios(fit_shipped_model, builds).values()
    return replace(fit_parts(builds), fabric_span=(1 / max(ratios), 1 / min(ratios)))


def _print_score(name: str, ratios: dict[str, float]) -> None:
    error = compute_errors(ratios)
    print(
        f"{name:46} {len(error):3} designs, median {np.median(error):4.0%}, worst {max(error):.0%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="*", type=Path, metavar="DIRECTORY")
    directories = parser.parse_args().directories
    if "INTESN_DATA" not in os.environ:
        parser.error("set INTESN_DATA to the directory that holds vivado/")
    builds = read_builds(Path(os.environ["INTESN_DATA"], "vivado"))
    print(f"{len(builds)} builds, {len({build.repository for build in builds})} repositories")
    methods = FIT_METHODS | {"the best of these, chosen inside each fold": fit_best_method}
    for name, method in methods.items():
        _print_score(name, compute_held_out_ratios(method, builds))
    print("\nThe held-out estimate over Vivado's power:")
    for name, ratio in sorted(
        compute_held_out_ratios(fit_shipped_model, builds).items(), key=lambda item: item[1]
    ):
        print(f"  {name:24}{ratio:5.2f}")
    print("\nCALIBRATION = Calibration(")
    for name, value in vars(fit_calibration(builds)).items():
        text = ", ".join(f"{number:.4g}" for number in np.atleast_1d(value))
        print(f"    {name}={f'({text})' if isinstance(value, tuple) else text},")
    print(")")
    ratios = {}
    for directory in directories:
        report = read_report(directory)
        estimate, vivado = estimate_power(report).fabric_w, report.power.fabric_w or 0
        if estimate and report.timing.critical_path and vivado >= MIN_SCORED_W:
            ratios[str(directory)] = estimate / vivado
            print(f"{estimate / vivado:5.2f} of {vivado:.3f} W  {directory}")
    if ratios:
        _print_score("further directories", ratios)


if __name__ == "__main__":
    main()
