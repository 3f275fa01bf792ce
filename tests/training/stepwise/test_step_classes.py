"""Per-step classification on the nonlinear channel of Jaeger and Haas."""

import json

import numpy as np
import pytest

from bench.equaliser import measure_linear_error_rate, simulate_channel
from intesn import Budget, IntESNClassifier, load_model
from intesn.cli import main

TRAIN, TEST = simulate_channel(4000, 28, seed=0), simulate_channel(8000, 28, seed=1)


def write_log(path, received, labels, header="received,label"):
    rows = (f"{x:.4f},{label}\n" for x, label in zip(received, labels, strict=True))
    path.write_text(header + "\n" + "".join(rows))
    return str(path)


def test_labelled_log_trains_equaliser_that_matches_the_circuit(tmp_path, capsys):
    train, test = write_log(tmp_path / "a.csv", *TRAIN), write_log(tmp_path / "b.csv", *TEST)
    model, refit = str(tmp_path / "model.npz"), str(tmp_path / "refit.npz")

    def run_command(*arguments):
        assert main(list(arguments)) == 0
        return capsys.readouterr().out

    held_out = json.loads(run_command("train", train, "-o", model, "--neurons", "100", "--json"))
    assert (held_out["split"], held_out["cases"]) == ("by time", 800)
    score = json.loads(run_command("eval", model, test, "--json"))
    assert score["cases"] == 8000
    assert 1 - score["accuracy"] < measure_linear_error_rate(TRAIN, TEST) / 3
    labels = np.array(run_command("predict", model, test).split(), int)
    assert np.mean(labels == TEST[1]) == score["accuracy"]

    run_command("train", test, "--from", model, "-o", refit)
    assert IntESNClassifier.from_network(refit).score(*TRAIN) > 0.998
    options = {"engine": "amaranth", "lanes": 4}
    circuit = IntESNClassifier.from_network(model, backend="rtl", backend_options=options)
    assert np.array_equal(circuit.predict(TEST[0][:12].round(4)), labels[:12])
    assert load_model(model).every_step


def test_two_channel_text_labels_match_between_predict_and_stream():
    """The signal is QPSK with a phase-rotated echo."""
    rng = np.random.default_rng(0)
    sent = rng.integers(4, size=3000)
    wave = np.convolve(1j**sent, [1, 0.6 + 0.5j])[:-1]
    X = np.c_[wave.real, wave.imag] + rng.normal(0, 0.05, (3000, 2))
    y = np.array(["east", "north", "west", "south"])[sent]
    model = IntESNClassifier(target="step", neurons=120).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.99
    labels, probabilities = model.predict(X[2000:]), model.predict_proba(X[2000:])
    assert np.array_equal(model.classes_[probabilities.argmax(axis=1)], labels)
    stream = model.stream()
    assert [stream.feed(row)[0] for row in X[2000:2020]] == labels[:20].tolist()


def test_equaliser_meets_small_budget():
    model = IntESNClassifier(target="step", budget=Budget(board="icebreaker", rate="100k"))
    assert model.fit(*TRAIN).score(*TEST) > 0.99


@pytest.mark.parametrize(("options", "status"), [([], 1), (["--label", "wind"], 0)])
def test_text_column_is_a_step_label_only_when_named(options, status, tmp_path):
    log = write_log(tmp_path / "a.csv", TRAIN[0], np.where(TRAIN[1] > 0, "N", "E"), "speed,wind")
    arguments = ["train", log, "-o", str(tmp_path / "model.npz"), "--neurons", "20", *options]
    assert bool(main(arguments)) == status
