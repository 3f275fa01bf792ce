"""A task is one module and one registration, and its settings are checked."""

import json
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest

from intesn import IntESNForecaster, load_dataset, load_model, save_model, tasks
from intesn.cli import main
from intesn.data import Layout
from intesn.errors import InputError
from intesn.network import file
from intesn.network.settings import TASKS, ForecastSettings, RecallSettings, Settings
from intesn.sim.examples import random_network
from intesn.training_files import Training

LOUDNESS_MODULE = '''
"""The deviation of each series, learned without labels."""

from dataclasses import replace

import numpy as np

from intesn.data import Dataset, TargetKind
from intesn.network.settings import TASKS
from intesn.tasks import Task


class LoudnessTask(Task):
    name = "loudness"
    kind = TargetKind.NONE

    def make_examples(self, dataset, windows, base_network):
        return Dataset(series=dataset.series, targets=np.std(dataset.series, axis=1))

    def describe(self, examples):
        return "the loudness of each series"

    def fit(self, examples, trainer):
        from intesn.training.pooled.network import build_pooled_network

        network = build_pooled_network(self.name, examples, trainer.parameters, columns=1)
        network = replace(network, settings=TASKS[self.name](unit="volt"))
        return self.learn(network, examples, trainer)

    def learn(self, network, examples, trainer):
        return trainer.fit_readout(network, examples.series, examples.targets)

    def predict_with_truth(self, predictor, dataset):
        return super().predict_with_truth(predictor, self.make_examples(dataset, None, None))


TASK = LoudnessTask()
'''


@dataclass(frozen=True, kw_only=True)
class LoudnessSettings(Settings):
    unit: str = ""


@pytest.fixture
def loudness(tmp_path, monkeypatch):
    (tmp_path / "loudness.py").write_text(LOUDNESS_MODULE)
    monkeypatch.setattr(tasks, "__path__", [*tasks.__path__, str(tmp_path)])
    monkeypatch.setitem(TASKS, "loudness", LoudnessSettings)
    # network.file lists the registered settings at import, which has already happened.
    monkeypatch.setitem(file._CLASSES, "LoudnessSettings", LoudnessSettings)
    yield
    sys.modules.pop("intesn.tasks.loudness", None)


def test_a_new_task_trains_refits_scores_and_predicts(loudness, tmp_path, monkeypatch, capsys):
    def run_cli(command):
        assert main(command.split()) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    train, test = rng.normal(size=(2, 100, 80, 1)) * rng.uniform(1, 3, (2, 100, 1, 1))
    np.save("train.npy", train)
    np.save("test.npy", test)

    assert "held-out NRMSE" in run_cli("train train.npy -o a.npz --task loudness --neurons 128")
    run_cli("train train.npy -o b.npz --from a.npz")

    assert load_model("b.npz").settings == LoudnessSettings(unit="volt")
    assert json.loads(run_cli("eval b.npz test.npy --json"))["nrmse"] < 0.3
    predicted = np.loadtxt(run_cli("predict b.npz test.npy").splitlines())
    assert np.corrcoef(predicted, test.std(axis=1).ravel())[0, 1] > 0.95


def test_no_result_depends_on_the_notes(tmp_path):
    series = np.arange(300) / 50 + np.sin(np.arange(300) / 4)
    model = IntESNForecaster(neurons=460, horizon=3, trend=True).fit(series)
    notes, settings = model.network_.notes, model.network_.settings
    assert (notes["warmup"], notes["trend"]) == (settings.warmup, True)
    save_model(replace(model.network_, notes={"horizon": "x", "trend": False}), tmp_path / "m.npz")
    reloaded = IntESNForecaster.from_network(tmp_path / "m.npz")
    assert reloaded.score(series) == model.score(series) > 0.99
    assert (reloaded.refit(series).predict(series) == model.refit(series).predict(series)).all()


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: ForecastSettings(horizon=0), "horizon must be from 1"),
        (lambda: ForecastSettings(warmup="long"), "warmup must be an integer"),
        (lambda: ForecastSettings(trend="no"), "trend must be True or False"),
        (lambda: RecallSettings(delays=(1, -2)), "delay must be from 0"),
        (lambda: random_network(settings=ForecastSettings()), "classify model takes Settings"),
        (lambda: replace(random_network(), task="sing"), "task must be one of classify"),
    ],
)
def test_the_error_for_invalid_settings_names_the_field(construct, message):
    with pytest.raises(InputError, match=message):
        construct()


@pytest.mark.filterwarnings("ignore:inferred from the time column")
def test_the_question_about_the_task_comes_with_the_questions_that_follow_it(write):
    times = np.cumsum(np.repeat([1, 10], 150))
    rows = [f"{time},{np.sin(row):.3f},{979 + row // 100}" for row, time in enumerate(times)]
    path = write(["time_s,flow,pressure", *rows])
    with pytest.raises(InputError, match=r"(?s)'pressure' is constant.*time_step="):
        Training.from_file(path)
    assert (
        Training.from_file(path, task="forecast", layout=Layout(time_step=10)).task.name
        == "forecast"
    )


def test_a_log_of_changes_without_labels_is_one_series_to_forecast(write):
    times = np.cumsum(np.random.default_rng(0).integers(1, 6, 100))
    path = write(["time_s,line", *(f"{time},{row % 2}" for row, time in enumerate(times))])
    assert Training.from_file(path, layout=Layout(rows="changes")).task.name == "forecast"
    assert load_dataset(path, rows="changes")[0].shape == (times[-1] - times[0] + 1,)
