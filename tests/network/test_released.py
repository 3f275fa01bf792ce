"""Model files of each released format load completely, and give their released results."""

import json
from dataclasses import fields, make_dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal

from intesn import IntESNClassifier, IntESNForecaster, IntESNRegressor, load_model, save_model
from intesn.cli import main
from intesn.design import Design
from intesn.network import Encoder, Piece, Reference
from intesn.network.units import TrainingFile

pytestmark = pytest.mark.filterwarnings("ignore::intesn.training.DataWarning")
RELEASED = Path(__file__).parent / "released"
# The results that the release of each format gave, for a small model of each kind.
FORMAT_1 = json.loads((RELEASED / "format1.json").read_text("utf-8"))
FORMAT_2 = json.loads((RELEASED / "format2.json").read_text("utf-8"))
# These files are of an early format 2, which lacks some fields that have defaults.
FORMAT_1_TWINS = ["classify-windows", "forecast-level", "recall"]
ESTIMATORS = {
    "classify": IntESNClassifier,
    "recall": IntESNClassifier,
    "regress": IntESNRegressor,
    "forecast": IntESNForecaster,
}


def assert_commands_match(model_path, expected, capsys):
    def run_command(command, *options):
        assert main([command, str(model_path), str(RELEASED / expected["data"]), *options]) == 0
        return capsys.readouterr().out

    table_flag = "--csv" if load_model(model_path).task == "recall" else "--scores"
    assert run_command("predict", table_flag) == expected["predict"]
    if "eval" in expected:
        metrics = json.loads(run_command("eval", "--json"))
        released_metrics = {key: metrics[key] for key in expected["eval"]}
        assert released_metrics == pytest.approx(expected["eval"], rel=1e-12)
    if "free" in expected:
        assert run_command("predict", "--steps", "5", "--scores") == expected["free"]


def test_a_format_1_classifier_keeps_its_scores_and_units():
    network = load_model(RELEASED / "format1-classifier.npz")
    samples = network.to_samples([[0, 1], [2, -3], [1.5, 0], [-2, 4], [3, 3]])
    assert Reference(network).feed(Piece(samples)).scores.tolist() == [[-59, -44, -13]]
    assert network.outputs.labels.tolist() == ["idle", "walk", "run"]
    assert network.outputs.scale.tolist() == [0.1] * 3
    assert network.inputs.names == ("x", "débit")
    assert network.inputs.half_range.tolist() == [1, 2]
    assert (network.window, network.hop, network.max_length) == (6, 2, 99)
    assert network.notes == {"accuracy": 0.5}


def test_a_format_1_generator_keeps_its_closed_loop_scores():
    network = load_model(RELEASED / "format1-generator.npz")
    piece = Piece(network.to_samples([9, -20, 4, 0, 0]), free=np.arange(5) > 2)
    assert Reference(network).feed(piece).scores.ravel().tolist() == [2, -25, -5, -31, 2]
    assert network.task == "forecast"


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", FORMAT_1)
def test_a_format_1_file_keeps_its_identity_and_predictions(name, saved_again, tmp_path, capsys):
    expected, model_path = FORMAT_1[name], RELEASED / f"format1-{name}.npz"
    if saved_again:
        save_model(load_model(model_path), tmp_path / "model.npz")
        model_path = tmp_path / "model.npz"
    network = load_model(model_path)
    assert network.task == expected["task"]
    notes = dict(expected["notes"])
    assert network.trained_length == notes.pop("steps", None)
    if "deviation" in notes:
        bounds = network.inputs.min_deviation, network.inputs.max_deviation
        assert np.array_equal(bounds, notes.pop("deviation"))
    if "file" in notes:
        file = dict(notes.pop("file"))
        assert network.file == TrainingFile(**file.pop("columns"), **file)
    assert network.notes == notes
    for key in notes.keys() & {"horizon", "warmup", "trend", "delays"}:
        assert np.array_equal(getattr(network.settings, key), notes[key])
    assert Design(network, 4).identity == expected["identity"]
    assert Design(network, network.neurons, baked=True).identity == expected["baked_identity"]
    assert_commands_match(model_path, expected, capsys)
    estimator = ESTIMATORS[network.task].from_network(model_path)
    assert estimator.predict(np.array(expected["series"])).tolist() == expected["estimator"]


@pytest.mark.parametrize("name", FORMAT_2)
def test_a_format_2_file_keeps_its_identity_and_predictions(name, capsys):
    expected, model_path = FORMAT_2[name], RELEASED / f"format2-{name}.npz"
    network = load_model(model_path)
    assert Design(network, 1).identity == expected["identity"]
    parallel_design = Design(network, network.neurons, baked=not network.chains)
    assert parallel_design.identity == expected["parallel_identity"]
    peak, step_count = 1 << min(network.input_bits, 12) - 1, 1500 if network.front_end else 20
    # numpy guarantees the stream of RandomState across its versions.
    samples = np.random.RandomState(0).randint(-peak, peak, (step_count, network.channels))
    assert Reference(network).feed(Piece(samples)).scores[-2:].tolist() == expected["scores"]
    if network.frames:
        results = Reference(network).run_windows(np.tile(samples, (4, 1)))
        assert results.scores[-2:].tolist() == expected["window_scores"]
    if "data" in expected:
        assert_commands_match(model_path, expected, capsys)


@pytest.mark.parametrize("name", [name for name in FORMAT_2 if name not in FORMAT_1_TWINS])
def test_saving_a_format_2_file_again_changes_no_field(name, tmp_path):
    """This also shows that the release of format 2 can open the new file."""
    model_path = RELEASED / f"format2-{name}.npz"
    save_model(load_model(model_path), tmp_path / "model.npz")
    with np.load(model_path) as released, np.load(tmp_path / "model.npz") as saved:
        assert json.loads(saved["header"].tobytes()) == json.loads(released["header"].tobytes())
        assert_equal(dict(saved, header=None), dict(released, header=None))


@pytest.mark.parametrize(
    ("name", "identity"), [("classifier", 0xF96249E56029F550), ("generator", 0xAE326A111403AB23)]
)
def test_a_new_field_changes_the_identity_only_when_it_is_not_at_its_default(name, identity):
    network = load_model(RELEASED / f"format1-{name}.npz")
    subclass = make_dataclass(
        "Encoder", [("gain", int, 1)], bases=(Encoder,), frozen=True, eq=False
    )
    values = {field.name: getattr(network.encoder, field.name) for field in fields(Encoder)}
    default, changed = (replace(network, encoder=subclass(**values, gain=gain)) for gain in (1, 2))
    assert Design(default, 2).identity == identity != Design(changed, 2).identity


@pytest.mark.parametrize("name", FORMAT_1_TWINS)
def test_a_format_2_file_holds_the_fields_of_its_format_1_file(name):
    old, new = (load_model(RELEASED / f"format{number}-{name}.npz") for number in (1, 2))
    for field in "task", "settings", "trained_length", "file", "notes":
        assert getattr(new, field) == getattr(old, field)
    assert Design(new, new.neurons, baked=True).identity == FORMAT_1[name]["baked_identity"]


def test_a_format_3_file_keeps_its_new_fields_and_the_results_of_its_format_2_twin(capsys):
    expected, model_path = FORMAT_2["classify-series"], RELEASED / "format3-classify-series.npz"
    network = load_model(model_path)
    assert network.step_names == tuple(f"t{index}" for index in range(24))
    assert network.file.options == {"time_unit": "ms", "missing": ["-9999"]}
    assert Design(network, 1).identity == expected["identity"]
    assert_commands_match(model_path, expected, capsys)
