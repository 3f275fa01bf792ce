"""The printed score is of the saved architecture, on data that it did not train on."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile
from sklearn.metrics import precision_score

import intesn
from intesn.cli import main
from intesn.data import Dataset
from intesn.data.overlap import remove_shared_steps
from intesn.errors import InputError
from intesn.tasks.classify import ClassificationTask
from intesn.training_files import Training, train_on_file


def make_walk(step_count=3000):
    """Return a random walk whose labels are unrelated to it, so that only a leak beats chance."""
    rng = np.random.default_rng(0)
    labels = np.repeat(rng.permutation(["a", "b"] * (step_count // 200)), 100)
    walk = rng.normal(size=(step_count, 2)).cumsum(axis=0).round(2)
    return pd.DataFrame({"x": walk[:, 0], "y": walk[:, 1], "label": labels})


@pytest.fixture
def training_sets(monkeypatch):
    """The examples and the network of each fit of a classifier, in order."""
    fits, fit = [], ClassificationTask.fit

    def record_fit(task, examples, *arguments, **options):
        fits.append((examples, fit(task, examples, *arguments, **options)))
        return fits[-1][1]

    monkeypatch.setattr(ClassificationTask, "fit", record_fit)
    return fits


@pytest.mark.filterwarnings("ignore:the inputs have drifted")
@pytest.mark.parametrize("options", [{"window": 50, "hop": 10}, {}], ids=["windows", "steps"])
@pytest.mark.parametrize("rows", [slice(2000, None), slice(1003, 1457)], ids=["tail", "middle"])
def test_a_segment_repeated_in_the_test_file_is_excluded_from_training(
    options, rows, training_sets, tmp_path
):
    log = make_walk()
    log.to_csv(tmp_path / "log.csv", index=False)
    log[rows].to_csv(tmp_path / "test.csv", index=False)
    with pytest.warns(UserWarning, match="left out of training"):
        train_on_file(tmp_path / "log.csv", test=tmp_path / "test.csv", neurons=16, **options)
    ((examples, _),) = training_sets
    trained = set(map(tuple, np.concatenate(examples.series)))
    assert trained.isdisjoint(map(tuple, log[rows][["x", "y"]].to_numpy()))
    assert len(trained) > len(log) - len(log[rows]) - 300


def test_a_test_file_that_repeats_all_the_training_data_is_rejected(tmp_path):
    make_walk().to_csv(path := tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match="too little is left"):
        train_on_file(path, test=path, window=50)


@pytest.mark.parametrize("repeated", [range(10), [11]], ids=["most cases", "a whole class"])
def test_repeats_that_training_cannot_spare_are_left_out_of_the_score(repeated, training_sets):
    cases = np.random.default_rng(0).normal(size=(20, 40, 1))
    labels = np.where(np.arange(20) == 11, 2, np.arange(20) % 2)
    dataset = Dataset(series=list(cases), targets=labels)
    with pytest.warns(UserWarning, match="left out of the score"):
        job = Training(
            dataset.take(range(12)), test=dataset.take([*repeated, *range(12, 20)]), neurons=8
        )
    assert job.score(job.fit())[0].notes["held_out"]["cases"] == 8
    assert len(training_sets[0][0].series) == 12


@pytest.mark.parametrize("export", [lambda x: x.round(2), lambda x: x.astype("f4").astype("f8")])
def test_a_copy_with_less_precision_is_found(export):
    log = np.random.default_rng(0).normal(size=(2000, 2))
    copy = Dataset(series=[export(log[1500:])])
    (remainder,) = remove_shared_steps(Dataset(series=[log]), copy, 1, are_cases=False).series
    assert 1300 < len(remainder) <= 1500


def test_duplicate_and_overlapping_cases_are_removed_whole():
    rng = np.random.default_rng(0)
    cases = list(rng.normal(size=(20, 64, 1)))
    test = [cases[3], np.r_[cases[7][32:], rng.normal(size=(32, 1))], rng.normal(size=(64, 1))]
    dataset = Dataset(series=cases, targets=np.arange(20))
    remainder = remove_shared_steps(dataset, Dataset(series=test), 1, are_cases=True)
    assert set(range(20)) - set(remainder.targets) == {3, 7}


@pytest.mark.parametrize(
    "generate",
    [
        lambda rng: rng.integers(2, size=(1, 20_000)),
        lambda rng: rng.integers(4, size=(500, 12)),
        lambda rng: np.rint(rng.normal(0, 0.3, (1, 20_000))),
        lambda rng: np.sin(2 * np.pi * (np.arange(4000) + rng.integers(20)) / 20).round(3)[
            None, : rng.integers(3000, 4000)
        ],
        lambda rng: np.c_[
            np.tile(np.sin(np.arange(40.0) ** 2), (30, 1)), rng.normal(size=(30, 40))
        ],
    ],
    ids=["bits", "short symbols", "near silence", "periodic", "common preamble"],
)
def test_independent_data_that_matches_by_chance_or_by_design_is_kept(generate):
    train, test = (
        Dataset(series=list(generate(np.random.default_rng(seed))[..., None] * 1.0))
        for seed in (0, 1)
    )
    assert remove_shared_steps(train, test, 1, are_cases=False) is train


def test_files_with_one_gesture_each_are_split_by_time(tmp_path):
    rng = np.random.default_rng(0)
    for gesture in range(6):
        labels = np.tile(np.repeat([0, gesture], 20), 4)
        labels = labels[::-1] if gesture == 5 else labels
        angles = labels[:, None] + np.array([0, np.pi / 2])
        values = 3 * (labels > 0)[:, None] * np.sin(angles) + rng.normal(0, 0.1, angles.shape)
        frame = pd.DataFrame({"a": values[:, 0], "b": values[:, 1], "label": labels})
        frame.to_csv(tmp_path / f"take{gesture}.csv", index=False)
    score = train_on_file(tmp_path, neurons=32).notes["held_out"]
    assert score["split"] == "by time"
    assert len(score["recall"]) == 6
    assert min(score["recall"].values()) > 0.8


def test_a_log_of_one_run_per_class_scores_every_class(tmp_path):
    labels = np.repeat([0, 1, 2], 300)
    values = labels + np.random.default_rng(0).normal(0, 0.1, 900)
    pd.DataFrame({"x": values, "label": labels}).to_csv(tmp_path / "log.csv", index=False)
    score = train_on_file(tmp_path / "log.csv", neurons=16).notes["held_out"]
    assert (score["cases"], min(score["recall"].values()) > 0.9) == (180, True)


def test_one_failing_subject_shows_in_train_and_in_eval(tones, tmp_path, capsys):
    X, y = tones(cases=240, channels=1)
    subjects = np.array([f"s{index // 9}" for index in range(240)])
    y = np.where(subjects == "s17", np.roll(y, 1), y)
    np.savez(data := str(tmp_path / "set.npz"), X=X, y=y, subjects=subjects)
    model = str(tmp_path / "model.npz")
    for command in ["train", data, "-o", model, "--neurons", "64"], ["eval", model, data]:
        assert not main([*command, "--json"])
        score = json.loads(capsys.readouterr().out)
        groups = score["scores_by_group"]
        assert set(groups) == set(subjects)
        assert groups.pop("s17") == {"cases": 9, "accuracy": 0}
        assert min(group["accuracy"] for group in groups.values()) > 0.75
        assert list(score["precision"]) == ["fast", "mid", "slow"]
        assert not main(command)
        printed = capsys.readouterr().out
        assert "group 's17': accuracy 0.0% on 9 cases" in printed
        assert "precision: 'fast'" in printed
    y_pred = intesn.IntESNClassifier.from_network(model).predict(X)
    assert list(score["precision"].values()) == list(precision_score(y, y_pred, average=None))


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """A directory of two tones, in files whose names start with one of six speakers."""
    directory, rng = tmp_path_factory.mktemp("clips"), np.random.default_rng(0)
    for label, frequency in ("low", 500), ("high", 1500):
        (directory / label).mkdir()
        for index in range(12):
            wave = np.sin(2 * np.pi * frequency * np.arange(2400) / 8000 + rng.uniform(0, 7))
            samples = (3000 * wave + rng.normal(0, 1000, 2400)).astype(np.int16)
            wavfile.write(
                directory / label / f"{'abcdef'[index % 6]}7c_nohash_{index // 6}.wav",
                8000,
                samples,
            )
    return directory


def test_the_suggested_group_options_work_verbatim(clips, tmp_path, capsys):
    command = ["train", str(clips), "-o", str(tmp_path / "m.npz"), "--neurons", "16", "--json"]
    assert not main([*command, "--front-end", "off"])
    advice = re.search(r"If some do, set (--\S+ \S+),", capsys.readouterr().err)[1]
    assert not main([*command, "--front-end", "off", *shlex.split(advice)])
    assert len(json.loads(capsys.readouterr().out)["scores_by_group"]) == 6


@pytest.mark.parametrize("front_end", [True, False])
def test_the_front_end_can_be_forced_in_every_fit(front_end, clips, training_sets, tmp_path):
    flags = ["--front-end", "on" if front_end else "off", "--neurons", "16", "--window", "1600"]
    assert not main(["train", str(clips), "-o", str(tmp_path / "m.npz"), *flags])
    intesn.IntESNClassifier(neurons=16, front_end=front_end).fit(
        *intesn.load_dataset(clips, window=1600)
    )
    assert len(training_sets) > 2
    assert {network.front_end is not None for _, network in training_sets} == {front_end}
    with pytest.raises(InputError, match="front_end cannot change"):
        train_on_file(clips, start_from=tmp_path / "m.npz", front_end=not front_end)


def test_the_folds_have_the_architecture_of_the_saved_model(tones, training_sets):
    X, y = tones(cases=45)
    job = Training(Dataset(series=list(X), targets=y), budget=intesn.Budget(max_luts=2000))
    job.score(job.fit())
    architectures = {
        (
            network.neurons,
            network.readout.weights.shape,
            network.readout.weight_bits,
            network.chains.length,
        )
        for _, network in training_sets
    }
    assert (len(training_sets), len(architectures)) == (6, 1)
