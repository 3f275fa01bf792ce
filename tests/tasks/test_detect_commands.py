"""``--task detect`` and the ``unknown`` flag, from a user's files to what the commands print."""

import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.io import wavfile

import intesn
from intesn.cli import main
from intesn.data import Layout
from intesn.errors import InputError
from intesn.hardware.design import Design
from intesn.training_files import Training

SMALL_DETECTOR = "--task", "detect", "--window", 32, "--neurons", 32


def generate_hum(steps, seed, period=16):
    rng = np.random.default_rng(seed)
    return 1000 * np.sin(2 * np.pi * np.arange(steps) / period) + rng.normal(0, 100, steps)


def save_wav(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    wavfile.write(path, 8000, values.astype(np.int16))
    return path


def save_log(path, faulty, labels=(0.0, 1.0), column="anomaly", seed=0):
    values = np.where(faulty, generate_hum(len(faulty), seed, 5), generate_hum(len(faulty), seed))
    rows = [
        f"{value:.0f};{labels[is_faulty]}"
        for value, is_faulty in zip(values, faulty.tolist(), strict=True)
    ]
    path.write_text("\n".join([f"pressure;{column}", *rows]))
    return path


def run_cli(*arguments, fails=False):
    out, err = io.StringIO(), io.StringIO()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdout", out)
        patch.setattr(sys, "stderr", err)
        status = main(list(map(str, arguments)))
    assert status == int(fails), err.getvalue()
    return out.getvalue(), err.getvalue()


def run_cli_for_json(*arguments):
    return json.loads(run_cli(*arguments, "--json")[0])


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Healthy recordings whose names are not classes, their model, and a labelled test set."""
    directory = tmp_path_factory.mktemp("pump")
    for seed, name in enumerate(["monday", "tuesday"]):
        save_wav(directory / "healthy" / f"{name}.wav", generate_hum(1600, seed))
    for seed, (name, period) in enumerate([("Normal", 16), ("loose", 5), ("worn", 40)]):
        save_wav(directory / "test" / name / "take.wav", generate_hum(640, 5 + seed, period))
    out, err = run_cli(
        "train", directory / "healthy", *SMALL_DETECTOR, "-o", directory / "model.npz"
    )
    assert "100 normal cases" in err
    assert "of 100 normal cases, set for 1%" in out
    return directory


def test_eval_infers_the_normal_class_from_its_name(directory, tmp_path):
    score = run_cli_for_json(
        "eval", directory / "model.npz", directory / "test", "--plot", tmp_path / "a.png"
    )
    assert (score["cases"], score["anomalies"], score["auroc"]) == (60, 40, 1)
    assert score["recall"] == {"loose": 1, "worn": 1}
    assert score["false_alarms"] <= 0.1
    assert (tmp_path / "a.png").stat().st_size > 5000
    swapped = run_cli_for_json(
        "eval", directory / "model.npz", directory / "test", "--normal", "loose,worn"
    )
    assert (swapped["anomalies"], swapped["auroc"], swapped["beats_baseline"]) == (20, 0, False)


def test_eval_without_labels_counts_the_alarms(directory):
    score = run_cli_for_json("eval", directory / "model.npz", directory / "test" / "loose")
    assert (score["alarms"], score["auroc"], score["false_alarms"]) == (20, None, None)


def test_predict_gives_the_alarm_and_a_score_that_is_one_at_the_threshold(directory):
    command = "predict", directory / "model.npz", directory / "test"
    rows = list(csv.DictReader(io.StringIO(run_cli(*command, "--scores")[0])))
    assert {row["alarm"] for row in rows} == {"0", "1"}
    for row, line in zip(rows, run_cli(*command)[0].splitlines(), strict=True):
        assert (row["alarm"] == "1") == (float(row["score"]) > 1) == (int(row["score 1"]) > 0)
        assert line == f"{'alarm' if row['alarm'] == '1' else 'normal'},{row['score']}"


def test_a_detector_runs_with_numpy_alone(directory, tmp_path):
    absent_modules = "pandas", "rich", "sklearn", "scipy", "numba", "amaranth", "matplotlib"
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({absent_modules})); import intesn.__main__"
    )
    np.save(tmp_path / "dead.npy", np.zeros(64))
    command = [
        sys.executable,
        "-c",
        program,
        "eval",
        directory / "model.npz",
        tmp_path / "dead.npy",
    ]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.stdout.startswith("alarms 100.0% on 2 cases"), process.stderr


def test_a_refit_moves_the_threshold_in_the_same_circuit(directory, tmp_path):
    old, new = directory / "model.npz", tmp_path / "new.npz"
    run_cli("train", directory / "healthy", "--from", old, "--false-alarms", "40%", "-o", new)
    assert len({Design(intesn.load_model(path), 4).identity for path in (old, new)}) == 1
    new_recording = save_wav(tmp_path / "new_recording.wav", generate_hum(6400, 9))
    assert run_cli_for_json("eval", old, new_recording)["alarms"] <= 10
    assert 50 <= run_cli_for_json("eval", new, new_recording)["alarms"] <= 110


def test_a_log_trains_on_the_windows_with_no_anomalous_row(tmp_path):
    steps = np.arange(1920)
    log = save_log(tmp_path / "log.csv", (steps >= 1270) & (steps < 1600))
    out, err = run_cli("train", log, *SMALL_DETECTOR, "-o", tmp_path / "model.npz", "--json")
    assert "49 normal cases: '0'; 10 others" in err
    assert json.loads(out)["detections"] == 1
    assert intesn.load_model(tmp_path / "model.npz").channel_names == ("pressure",)


def test_a_single_class_is_normal_regardless_of_its_name(tmp_path):
    steps, model, labels = np.arange(1280), tmp_path / "model.npz", ("idle", "jam")
    log = save_log(tmp_path / "log.csv", steps < 0, labels, "label")
    assert "--task detect" in run_cli("train", log, *SMALL_DETECTOR[2:], "-o", model, fails=True)[1]
    run_cli("train", log, *SMALL_DETECTOR, "-o", model)
    mixed = save_log(tmp_path / "mixed.csv", steps >= 640, labels, "label", seed=1)
    assert run_cli_for_json("eval", model, mixed)["auroc"] == 1
    jammed = run_cli_for_json(
        "eval", model, save_log(tmp_path / "jam.csv", steps >= 0, labels, "label")
    )
    assert (jammed["detections"], jammed["false_alarms"]) == (1, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (SMALL_DETECTOR, "not clear which of its labels are normal: 'idle', 'jam'"),
        ((*SMALL_DETECTOR, "--normal", "rest"), "no case is 'rest'"),
        ((*SMALL_DETECTOR[:2], "--normal", "idle"), "set --window"),
        ((*SMALL_DETECTOR, "--normal", "idle", "--false-alarms", 5), "such as 0.01"),
        ((*SMALL_DETECTOR, "--normal", "idle", "--class-weight", "none"), "is for a classifier"),
        (
            (*SMALL_DETECTOR[2:], "--false-alarms", 0.1),
            "--false-alarms is not for a classify model",
        ),
    ],
)
def test_ambiguous_labels_and_invalid_options_are_rejected(tmp_path, options, message):
    log = save_log(tmp_path / "log.csv", np.arange(640) >= 320, ("idle", "jam"), "label")
    assert message in run_cli("train", log, *options, "-o", tmp_path / "m.npz", fails=True)[1]


def test_a_classifier_flags_a_dead_sensor_beside_its_label(directory, tmp_path):
    model = tmp_path / "model.npz"
    run_cli("train", directory / "test", *SMALL_DETECTOR[2:], "-o", model)
    failing_sensor = save_wav(
        tmp_path / "failing_sensor.wav", np.r_[generate_hum(96, 9), np.zeros(64)]
    )
    rows = list(csv.DictReader(io.StringIO(run_cli("predict", model, failing_sensor, "--csv")[0])))
    assert [row["unknown"] for row in rows] == list("00011")
    out, err = run_cli("predict", model, failing_sensor)
    assert out.split() == [row["prediction"] for row in rows]
    assert "2 of 5 cases are unknown" in err


@pytest.mark.parametrize(
    ("column", "labels", "expected"),
    [
        ("healthy", ("true", "false"), "true"),
        ("is_ok", (1, 0), "1"),
        ("noFault", ("yes", "no"), "yes"),
        ("not_ok", (0, 1), "0"),
        ("leak", (0, 1), "0"),
        ("running", (1, 0), None),
        ("label", ("normal", "baseline_drift"), "normal"),
        ("label", ("Normal_1", "normal_fault"), "Normal_1"),
        ("label", ("steady", "baseline_shift"), None),
        ("label", ("normal", "normal_high_load"), None),
    ],
)
def test_the_normal_class_is_inferred_or_required(tmp_path, column, labels, expected):
    log = save_log(tmp_path / "log.csv", np.arange(640) >= 480, labels, column)
    options = {"layout": Layout(label=column), "task": "detect", "window": 32}
    if expected:
        assert Training.from_file(log, **options).task.settings.normal == (expected,)
    else:
        with pytest.raises(InputError, match="not clear which of its labels are normal"):
            Training.from_file(log, **options)


def test_a_flag_column_of_the_opposite_sense_is_scored_by_its_own_name(tmp_path):
    faulty, model = np.arange(1280) >= 960, tmp_path / "model.npz"
    log = save_log(tmp_path / "log.csv", faulty, (1, 0), "healthy")
    run_cli("train", log, *SMALL_DETECTOR, "--label", "healthy", "-o", model)
    for column, labels in ("healthy", (1, 0)), ("anomaly", (0, 1)):
        test = save_log(tmp_path / "test.csv", faulty, labels, column, seed=1)
        score = run_cli_for_json("eval", model, test, "--label", column)
        assert (score["anomalies"], score["auroc"]) == (10, 1)
