"""Peak memory of ``intesn predict`` and ``eval`` on long 48 kHz recordings.

    python -m bench.long_audio [--hours 10]

The recordings are noise in a temporary directory, which needs 350 MB for each hour. The models have
few neurons to save time; their size adds only that of their weights.
"""

import argparse
import sys
import tempfile
import wave
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.metric import Metric, run_python

RATE = 48_000
MAX_MEGABYTES = 400
SMALL_MODEL = "--neurons", 32


def write_noise(path: Path, seconds: int, smoothing: int = 1) -> None:
    """Write noise, low-passed by a moving average of ``smoothing`` samples."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    noise = np.convolve(rng.normal(0, 1000, min(seconds, 10) * RATE), np.ones(smoothing), "same")
    block = (noise / smoothing**0.5).astype("<i2").tobytes()
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        for _ in range(max(seconds // 10, 1)):
            file.writeframes(block)


def measure_memory(directory: Path, hours: int) -> Iterator[Metric]:
    def measure_command(title: str, *argv: object, maximum: float = MAX_MEGABYTES) -> Metric:
        seconds, megabytes = run_python("-m", "intesn", *argv, directory=directory)
        return Metric(f"{title} ({seconds:.0f} s)", megabytes, "MB", maximum=maximum)

    write_noise(directory / "train/normal/a.wav", 10)
    write_noise(directory / "train/dull/a.wav", 10, smoothing=3)
    train = "-m", "intesn", "train", "train", *SMALL_MODEL, "--window", 4800, "--hop", 2400
    run_python(*train, "--task", "detect", "-o", "detector.npz", directory=directory)
    for index in range(10):
        write_noise(directory / f"minutes/{'normal' if index else 'dull'}/{index}.wav", 60)
    write_noise(directory / "hour.wav", 3600)
    # This first run compiles the kernels, which takes memory that later runs do not need.
    run_python("-m", "intesn", "predict", "detector.npz", "train", directory=directory)
    yield measure_command("eval, ten files of a minute", "eval", "detector.npz", "minutes")
    one_hour = measure_command("predict, 1 hour", "predict", "detector.npz", "hour.wav", "--csv")
    yield one_hour
    if hours > 1:
        write_noise(directory / "hours.wav", 3600 * hours)
        argv = "predict", "detector.npz", "hours.wav", "--csv"
        yield measure_command(f"predict, {hours} hours", *argv, maximum=1.05 * one_hour.value)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=10, help="the longest recording, up to 12")
    with tempfile.TemporaryDirectory() as directory:
        metrics = []
        for metric in measure_memory(Path(directory), parser.parse_args().hours):
            print(metric, flush=True)
            metrics.append(metric)
    return not all(metric.meets_target for metric in metrics)


if __name__ == "__main__":
    sys.exit(main())
