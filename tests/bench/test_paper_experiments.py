import json
from functools import partial

import numpy as np
import pytest
from scipy.stats import entropy

from bench.paper import (
    classification,
    datasets,
    float_esn,
    forgetting,
    generators,
    images,
    overfitting,
    recall,
)
from bench.paper import rtl as rtl_experiment
from bench.paper.__main__ import main
from intesn.hardware.design import Design
from intesn.network import Piece, Reference
from intesn.network.reservoir import Reservoir
from intesn.sim import RtlBackend


def run_for_rows(capsys, directory, *arguments, status=0):
    assert main([*arguments, "--json", "--out", str(directory)]) == status
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("kind", float_esn.KINDS)
def test_batched_last_states_are_reservoirpys(kind, monkeypatch):
    monkeypatch.setattr(float_esn, "BATCH_SIZE", 3)
    rng = np.random.default_rng(0)
    node = float_esn.create_reservoir(kind, 50, 2, rho=0.99, beta=0.25, rng=rng)
    cases = [rng.normal(size=(length, 2)) for length in (9, 1, 40, 17, 40, 3, 25)]
    expected = [states[-1] for states in node.run(cases)]
    np.testing.assert_allclose(float_esn.compute_last_states(node, cases), expected, atol=1e-5)


@pytest.mark.parametrize("accuracy", [0, 1 / 27, 0.5, 1])
def test_decoded_bits_are_the_mutual_information(accuracy):
    answers = [accuracy] + [(1 - accuracy) / 26] * 26
    information = np.log2(27) - entropy(answers, base=2)
    assert recall.compute_decoded_bits(np.array([accuracy, accuracy])) == pytest.approx(
        2 * information
    )


def test_recall_prints_rows_and_redraws_them_without_running(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(recall, "SIZES", (40,))
    rows = run_for_rows(capsys, tmp_path, "recall", "--seeds", "1")
    bits = {(row["network"], row["neurons"]): row["bits"] for row in rows}
    assert list(bits) == [("esn", 40), ("ring", 40), ("intesn", 40), ("intesn-large", 400)]
    assert bits["intesn-large", 400] > 2 * bits["intesn", 40] > 10

    (tmp_path / "recall.png").unlink()
    monkeypatch.delattr(recall, "run")
    assert main(["recall", "--redraw", "--out", str(tmp_path)]) == 0
    assert "intesn-large" in capsys.readouterr().out
    assert (tmp_path / "recall.png").exists()


def test_redrawing_without_saved_rows_is_an_error(capsys, tmp_path):
    (row,) = run_for_rows(capsys, tmp_path, "forgetting", "--redraw", status=1)
    assert "without --redraw" in row["error"]


def test_a_missing_set_is_named_and_the_others_still_run(capsys, tmp_path, monkeypatch):
    aeon = pytest.importorskip("aeon.datasets")

    def load_offline(name, split):
        if name != "JapaneseVowels":
            raise ValueError("no connection")
        return aeon.load_japanese_vowels(split=split)

    monkeypatch.setattr(aeon, "load_classification", load_offline)
    monkeypatch.delenv("INTESN_DATA", raising=False)
    rows = run_for_rows(capsys, tmp_path, "classification", "--quick", status=1)
    for name, row in zip(list(datasets.NAMES)[:6], rows, strict=False):
        assert name in row["error"] and "accuracy" not in row
    assert [(row["train"], row["test"], row["channels"]) for row in rows[6:]] == [
        (270, 370, 12)
    ] * 5
    assert min(row["accuracy"] for row in rows[6:]) > 0.85


def test_distal_phalanx_has_the_papers_split_from_either_source(public_data, monkeypatch):
    name = "DistalPhalanxOutlineAgeGroup"
    train, test = datasets.load_splits(name)
    assert (len(train.cases), len(test.cases)) == (139, 400)
    monkeypatch.delenv("INTESN_DATA")
    monkeypatch.setattr(
        datasets, "_load_with_aeon", lambda _, part: test if part == "train" else train
    )
    assert datasets.load_splits(name) == (train, test)


def test_the_papers_ridge_fails_with_as_many_cases_as_neurons(capsys, tmp_path, monkeypatch):
    pytest.importorskip("aeon")  # aeon ships this set, of 270 training cases.
    monkeypatch.setattr(overfitting, "NAME", "JapaneseVowels")
    monkeypatch.setattr(classification, "get_large_neuron_count", lambda _: 270)
    *_, paper_row, validated_row = run_for_rows(capsys, tmp_path, "overfitting")
    assert (
        paper_row["train_accuracy"] == 1
        and paper_row["accuracy"] < 0.5 < 0.8 < validated_row["accuracy"]
    )
    splits = datasets.load_splits("JapaneseVowels")
    accuracy, _ = classification.measure_accuracy("intesn-large", 270, *splits, seed=0)
    assert paper_row["rounded_accuracy"] == pytest.approx(accuracy, abs=0.01)


def test_the_classifier_quantises_its_input_in_steps_of_1_over_200():
    cases = [np.array([[-1.0], [0.0024]]), np.array([[0.0026], [0.5]])]
    network = classification.train_intesn(datasets.Split(cases, np.array(["a", "b"])), 64, seed=0)
    table = network.encoder.code.table[0]
    assert len(table) == 301
    for value, level in (-9, 0), (0.0024, 200), (0.0026, 201), (9, 300):
        state = Reservoir(network.encoder, 7).compute_last_state(network.to_samples([value]))
        np.testing.assert_array_equal(state, table[level])


@pytest.mark.parametrize("kappa", [1, 3, 7])
def test_the_measured_time_constant_is_that_of_the_random_walk(kappa):
    exact = forgetting.compute_exact_tau(kappa)
    measured = forgetting.measure_tau(
        partial(forgetting.run_clipping_reservoir, kappa), exact, seed=0
    )
    assert measured == pytest.approx(exact, rel=0.1)


def test_an_image_is_retrieved_and_the_reference_model_gives_the_same_states():
    patches = images.load_patches()
    increments, vectors = images.encode_images(patches, 8000, seed=0)
    states = images.store_images(increments, 4)
    newest = images.decode_images(states, vectors, patches, delay=0)[-1]
    assert np.corrcoef(newest, patches[-1])[0, 1] > 0.6

    design, (piece,) = rtl_experiment.make_image_job(8000, 4)
    blocks = []
    Reference(design.network).feed(piece, blocks)
    np.testing.assert_array_equal(np.concatenate(blocks), states[: rtl_experiment.STORED_IMAGES])


def test_quantised_feedback_destabilises_the_float_generator_on_mackey_glass():
    history, y_true = generators.make_series("Mackey-Glass")
    runs = generators.run_generators("Mackey-Glass", history, seed=0)
    rows = {
        case: generators.summarise_runs("Mackey-Glass", case, runs[case][None]) for case in runs
    }
    np.testing.assert_allclose(runs["ESN"], y_true, atol=1e-3)
    assert (
        rows["ESN"]["steps_followed"] == 300 > rows["ESN, quantised throughout"]["steps_followed"]
    )
    assert [rows[case]["exploded"] for case in ("ESN, quantised throughout", "intESN")] == [1, 0]


def test_the_papers_generator_continues_the_sine_and_the_circuit_agrees(monkeypatch):
    history, y_true = generators.make_series("sine")
    for case, run in generators.run_generators("sine", history, seed=0).items():
        assert np.abs(run - y_true)[:100].max() < (1e-6 if case == "ESN" else 0.1)

    monkeypatch.setattr(generators, "NEURONS", 60)
    piece = generators.make_closed_loop_input(history[:10])
    backend = RtlBackend(Design(generators.train_intesn(history, 0), 4), engine="amaranth")
    (results,) = backend.run([Piece(piece.samples[:40], piece.free[:40])])
    assert backend.mismatches == 0 and np.ptp(results.scores[10:]) > 0
