"""Each feature through Python and through the command line, on a small and a large input."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import intesn
from bench.metric import Metric, run_python, time_best_run
from intesn.hardware.design import Design
from intesn.platforms.size import predict_size

# The case, step and channel counts of each input size.
SIZES = {"small": (60, 50, 1), "large": (3000, 200, 3)}
SERIES_STEPS = {"small": 1000, "large": 200_000}


def write_tones(path: Path, case_count: int, step_count: int, channel_count: int) -> None:
    """Write noisy tones of four pitches as a logger's CSV file."""
    rng = np.random.default_rng(0)
    case, step = np.divmod(np.arange(case_count * step_count), step_count)
    phase = rng.uniform(0, 7, (case_count, channel_count))[case]
    values = np.sin((1 + case % 4)[:, None] * step[:, None] / 9 + phase)
    table = np.column_stack([case, step, values + rng.normal(0, 0.5, values.shape), case % 4])
    header = ",".join(["case", "time", *(f"sensor{k}" for k in range(channel_count)), "label"])
    np.savetxt(path, table, "%.7g", ",", header=header, comments="")


def time_command(name: str, *arguments: object, maximum: float | None = None) -> Iterator[Metric]:
    elapsed, _ = run_python("-m", "intesn", *arguments)
    yield Metric(name, elapsed, "s", maximum=maximum)


def time_classification(directory: Path, size: str) -> Iterator[Metric]:
    data, model = directory / f"{size}.csv", directory / f"{size}.npz"
    write_tones(data, *SIZES[size])
    cases, labels = intesn.load_dataset(data)
    classifier = intesn.IntESNClassifier(random_state=0)
    for name, function in {
        "load_dataset": partial(intesn.load_dataset, data),
        "Classifier.fit": partial(classifier.fit, cases, labels),
        "Classifier.predict": partial(classifier.predict, cases),
        "predict_size": lambda: predict_size(Design(classifier.network_, 8)),
    }.items():
        yield Metric(f"{name}, {size}", time_best_run(function, 2), "s")
    yield from time_command(f"intesn train, {size}", "train", data, "-o", model)
    yield from time_command(f"intesn eval, {size}", "eval", model, data)
    yield from time_command(f"intesn predict, {size}", "predict", model, data)
    yield from time_command(
        f"intesn export, {size}", "export", model, "--out", directory / f"ip-{size}"
    )


def time_forecasting(size: str) -> Iterator[Metric]:
    time = np.arange(SERIES_STEPS[size])
    series = np.sin(time / 7) + 0.5 * np.sin(time / 2.3)
    forecaster = intesn.IntESNForecaster(random_state=0)
    yield Metric(f"Forecaster.fit, {size}", time_best_run(partial(forecaster.fit, series), 2), "s")
    run_closed_loop = partial(forecaster.forecast, series, len(series) // 10)
    yield Metric(f"Forecaster.forecast, {size}", time_best_run(run_closed_loop, 2), "s")


def measure_interfaces(directory: Path) -> Iterator[Metric]:
    for size in SIZES:
        yield from time_classification(directory, size)
        yield from time_forecasting(size)
    small = directory / "small.npz", directory / "small.csv"
    yield from time_command("intesn eval --backend rtl, small", "eval", *small, "--backend", "rtl")
    sweep = "sweep", "--neurons", "100,200", "--kappa", "3,7", "--plot", directory / "sweep.png"
    yield from time_command("intesn sweep, 4 points", *sweep)
    build = ["build", "--out", directory / "synthesis", "--synth-only"]
    yield from time_command("intesn build --synth-only", *build, "--rebuild")
    yield from time_command("The same build, from the cache", *build, maximum=5)
    for arguments in ["--help"], ["report", directory / "synthesis"]:
        elapsed = time_best_run(partial(run_python, "-m", "intesn", *arguments))
        yield Metric(f"intesn {arguments[0]}", elapsed, "s", maximum=0.3)
