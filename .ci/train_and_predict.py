"""Trains each kind of model on synthetic files in the given directory, and checks its score."""

import contextlib
import io
import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import wavfile

from intesn import IntESNClassifier
from intesn.cli import main


def run_command(command: str) -> str:
    print("intesn", command, flush=True)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main(command.split()) == 0
    return output.getvalue()


def train_and_evaluate(training_file: str, test_file: str, options: str) -> dict[str, float]:
    run_command(f"train {training_file} {options} --neurons 32 -o model.npz")
    assert run_command(f"predict model.npz {test_file} --csv").count("\n") > 1
    metrics: dict[str, float] = json.loads(run_command(f"eval model.npz {test_file} --json"))
    return metrics


def make_log(rng: np.random.Generator) -> pd.DataFrame:
    steps = np.arange(2400)
    is_fast = steps // 200 % 2
    return pd.DataFrame(
        {
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(steps, "s"),
            "x": np.sin(steps * (0.3 + 0.5 * is_fast)) + 0.02 * rng.standard_normal(len(steps)),
            "label": np.where(is_fast, "fast", "slow"),
        }
    )


def write_tones(directory: str, rng: np.random.Generator) -> None:
    for frequency in 400, 1500:
        Path(directory, f"tone{frequency}").mkdir(parents=True)
        for index in range(10):
            phase = 2 * np.pi * frequency * np.arange(2000) / 8000 + rng.uniform(0, 6)
            samples = 8000 * np.sin(phase) + 500 * rng.standard_normal(len(phase))
            wavfile.write(
                f"{directory}/tone{frequency}/{index}.wav", 8000, samples.astype(np.int16)
            )


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    rng = np.random.default_rng(0)
    make_log(rng).to_csv("train.csv", index=False)
    make_log(rng).to_csv("test.csv", index=False)
    for name in "train_tones", "test_tones":
        write_tones(name, rng)

    logs = "train.csv", "test.csv"
    assert train_and_evaluate(*logs, "--task detect --normal slow --window 40")["auroc"] > 0.9
    assert train_and_evaluate(*logs, "--task forecast --ignore label")["rmse"] < 0.2
    assert train_and_evaluate("train_tones", "test_tones", "")["accuracy"] > 0.9
    assert train_and_evaluate(*logs, "--window 40")["accuracy"] > 0.9
    run_command("eval model.npz test.csv --plot plot.png")
    run_command("export model.npz --out ip")

    series = make_log(rng)["x"].to_numpy().reshape(60, 40)
    labels = np.arange(60) // 5 % 2
    classifier = IntESNClassifier(neurons=32).fit(series[::2], labels[::2])
    assert classifier.score(series[1::2], labels[1::2]) > 0.9
