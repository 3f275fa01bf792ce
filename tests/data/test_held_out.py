"""No held-out data is seen in training, and every score is reported with its baseline."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, recall_score

import intesn
from intesn.cli import main
from intesn.data import Dataset, Layout
from intesn.data.duplicates import group_near_duplicates
from intesn.data.splits import split_hold_out
from intesn.data.windows import WindowIndex
from intesn.errors import InputError
from intesn.inference.metrics import compute_class_metrics
from intesn.tasks import get_task
from intesn.training_files import train_on_file


def make_unique_series(lengths):
    """Return recordings in which every step has a unique value."""
    return [1e6 * index + np.arange(length)[:, None] for index, length in enumerate(lengths)]


def split_classes(dataset, window=None, hop=None, seed=0):
    windows = window and WindowIndex.from_dataset(dataset, window, hop)
    examples = get_task("classify").make_examples(dataset, windows, None)
    return split_hold_out(dataset, examples, True, windows, seed)


def make_log(series, **columns):
    """Return a table with a row per step. Each of ``columns`` has one value per series."""
    steps = {name: np.repeat(values, series.shape[1]) for name, values in columns.items()}
    return pd.DataFrame({**steps, "volts": series.ravel()})


@pytest.mark.parametrize(("window", "hop"), [(20, 1), (20, 7), (20, 20), (5, 30)])
@pytest.mark.parametrize("labels", ["abc", "abcabcab"])
def test_one_log_is_split_by_time_with_a_gap_and_every_class_on_both_sides(labels, window, hop):
    steps = np.repeat(list(labels), 400)
    method, folds = split_classes(
        Dataset(series=make_unique_series([len(steps)]), step_targets=[steps]), window, hop
    )
    assert (method, bool(folds)) == ("by time", True)
    for fold in folds:
        train, test = (np.unique(part.series) for part in (fold.train, fold.test))
        assert np.abs(train[:, None] - test).min() > window
        assert set(fold.train.targets) == set(fold.test.targets) == set("abc")
        assert 0.1 < len(test) / (len(test) + len(train)) < 0.35


@pytest.mark.parametrize("seed", range(3))
def test_windows_of_one_recording_stay_together(seed):
    dataset = Dataset(series=make_unique_series([50, 80, 65] * 4), targets=np.array([0, 1] * 6))
    method, folds = split_classes(dataset, 10, 2, seed)
    assert (method, len(folds) > 1) == ("by recording", True)
    for fold in folds:
        train, test = (set(np.ravel(part.series) // 1e6) for part in (fold.train, fold.test))
        assert (train & test, len(train | test)) == (set(), 12)


def test_one_recording_of_each_class_is_split_by_time():
    method, folds = split_classes(
        Dataset(series=make_unique_series([300, 300]), targets=np.array([0, 1])), 10, 5
    )
    assert (method, set(folds[0].test.targets)) == ("by time", {0, 1})


@pytest.mark.parametrize(
    ("counts", "expected"), [([50, 10, 1], [50, 10, 0]), ([500, 100], [100, 20])]
)
def test_a_small_set_is_fully_cross_validated_except_a_class_of_one_case(counts, expected):
    labels = np.repeat(range(len(counts)), counts)
    method, folds = split_classes(
        Dataset(series=make_unique_series([4] * len(labels)), targets=labels)
    )
    scored = np.concatenate([fold.test.targets for fold in folds])
    assert (method, np.bincount(scored, minlength=len(counts)).tolist()) == ("at random", expected)


def test_shuffled_windows_of_one_log_are_reordered_and_split_by_time():
    starts = np.random.default_rng(0).permutation(np.arange(0, 3000, 10))
    series = [np.arange(start, start + 20.0)[:, None] for start in starts]
    method, folds = split_classes(Dataset(series=series, targets=starts // 1500))
    assert (method, bool(folds)) == ("by time", True)
    for fold in folds:
        assert not np.intersect1d(fold.train.series, fold.test.series).size


def test_the_split_depends_on_the_seed_and_not_on_the_values():
    labels, series = np.arange(40) % 2, np.array(make_unique_series([4] * 40))
    first, second = (
        split_classes(Dataset(series=list(series + offset), targets=labels))[1] for offset in (0, 1)
    )
    assert np.array_equal(np.add(first[0].test.series, 1), second[0].test.series)


def test_a_forecaster_trains_on_the_past_alone():
    dataset = Dataset(series=make_unique_series([100]))
    _, (fold,) = split_hold_out(dataset, dataset, False, None, 0)
    assert (fold.train.series[0].max(), np.flatnonzero(fold.scored_steps[0]).tolist()) == (
        79,
        [*range(80, 100)],
    )


def save_noise(layout, directory, rng):
    """Save 240 cases with random labels. Each source gives six, with one label and pattern."""
    sources, trials = np.divmod(np.arange(240), 6)
    labels = rng.permutation(["a", "b"] * 20)[sources]
    patterns = rng.normal(size=(40, 24))[sources]
    series, path, options = (
        patterns + rng.normal(0, 0.2, patterns.shape),
        directory / "noise.csv",
        {},
    )
    if layout in ("subject", "Device ID", "rig"):
        make_log(
            series, trial=trials, **{layout: [f"s{source}" for source in sources]}, label=labels
        ).to_csv(path, index=False)
        options = {"layout": Layout(group="RIG")} if layout == "rig" else {}
    elif layout == "case rows":
        table = pd.DataFrame(series).add_prefix("t")
        table.assign(id=range(240), recording=sources, label=labels).to_csv(path, index=False)
    elif layout in ("{0}/source{1}/{2}.npy", "{0}/user{1}_{2}.npy"):
        path = directory
        for values, *names in zip(series, labels, sources, trials, strict=True):
            (file := directory / layout.format(*names)).parent.mkdir(parents=True, exist_ok=True)
            np.save(file, values)
    elif layout == "windows":
        make_log(rng.normal(size=(60, 48)), label=rng.permutation(["a", "b"] * 30)).to_csv(
            path, index=False
        )
        options = {"window": 48, "hop": 3}
    elif layout == "copied recordings":
        make_log(np.tile(patterns, 2), case=range(240), label=labels).to_csv(path, index=False)
        options = {"window": 16, "hop": 16}
    else:
        windows = np.lib.stride_tricks.sliding_window_view(rng.normal(size=(40, 29)), 24, axis=1)
        arrays = {
            "copies": {"X": patterns},
            "array of subjects": {"X": series, "subjects": sources},
            "windows cut earlier": {"X": windows.reshape(240, 24)},
        }
        order = rng.permutation(240)
        arrays = {"y": labels, **arrays[layout]}
        np.savez(
            path := directory / "noise.npz", **{key: array[order] for key, array in arrays.items()}
        )
    return path, options


@pytest.mark.parametrize(
    "layout",
    [
        *(
            "subject",
            "Device ID",
            "rig",
            "case rows",
            "{0}/source{1}/{2}.npy",
            "{0}/user{1}_{2}.npy",
        ),
        *("windows", "copied recordings", "copies", "array of subjects", "windows cut earlier"),
    ],
)
def test_noise_scores_about_its_baseline_in_every_layout(layout, tmp_path):
    """A leak would make each layout score nearly 100%."""
    margins = []
    for seed in range(3):
        (directory := tmp_path / str(seed)).mkdir()
        path, options = save_noise(layout, directory, np.random.default_rng(seed))
        score = train_on_file(path, neurons=64, seed=seed, **options).notes["held_out"]
        margins.append(score["accuracy"] - score["baseline"])
    assert -0.25 < np.mean(margins) < 0.12


@pytest.mark.parametrize(
    "options",
    [{"task": "forecast"}, {"task": "regress"}, {"task": "regress", "window": 16, "hop": 1}],
)
def test_noise_is_not_regressed_or_forecast(options, tmp_path):
    volts, target = np.random.default_rng(0).normal(size=(2, 1500))
    pd.DataFrame({"volts": volts, "target": target}).to_csv(tmp_path / "a.csv", index=False)
    score = train_on_file(tmp_path / "a.csv", neurons=64, **options).notes["held_out"]
    assert 0.97 < score["nrmse"] < 1.15
    assert score["baseline"] == pytest.approx(2**0.5 if options["task"] == "forecast" else 1, 0.1)


def test_a_model_separates_later_recordings_by_its_group_column(tmp_path, capsys):
    path, options = save_noise("rig", tmp_path, np.random.default_rng(0))
    intesn.save_model(train_on_file(path, neurons=16, **options), tmp_path / "m.npz")
    assert not main(["eval", str(tmp_path / "m.npz"), str(path), "--json"])
    assert json.loads(capsys.readouterr().out)["cases"] == 240


def test_a_rare_class_is_scored_or_reported_as_unscored(tmp_path, capsys):
    labels = ["ok"] * 40 + ["fault"] * 4 + ["ok"] * 40 + ["once"]
    path = tmp_path / "a.csv"
    make_log(np.random.default_rng(0).normal(size=(85, 20)), label=labels).to_csv(path, index=False)
    main(["train", str(path), "-o", str(tmp_path / "m.npz"), "--window", "20", "--neurons", "64"])
    printed = capsys.readouterr().out
    for expected in (
        "recall: 'fault' ",
        "unscored, with no case here: 'once'",
        "does not beat",
        "folds",
    ):
        assert expected in printed


def test_a_test_file_is_scored_as_eval_and_scikit_learn_score_it(tmp_path, capsys):
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], [60, 30, 20])
    train, test, model = (str(tmp_path / name) for name in ("train.npz", "test.npz", "m.npz"))
    for path in train, test:
        np.savez(path, X=rng.normal(labels[:, None] / 3, 1, (110, 20)), y=labels)
    assert not main(["train", train, "-o", model, "--test", test, "--json", "--neurons", "64"])
    assert not main(["eval", model, test, "--json"])
    trained, score = map(json.loads, capsys.readouterr().out.splitlines())
    assert trained == {**score, "split": "on the test file", "folds": 0}
    y_pred = intesn.IntESNClassifier.from_network(model).predict(np.load(test)["X"])
    assert score["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(labels, y_pred))
    assert list(score["recall"].values()) == list(recall_score(labels, y_pred, average=None))
    assert (score["baseline"], score["beats_baseline"]) == (60 / 110, True)
    with pytest.raises(InputError, match=r"no column, or array .*'ward'"):
        train_on_file(train, layout=Layout(group="ward"))


@pytest.mark.parametrize("noise", [1e-9, 0.05, "rounded"])
def test_near_duplicates_stay_on_one_side(noise):
    rng = np.random.default_rng(0)
    originals = rng.permutation(np.repeat(range(60), 4))
    cases = rng.normal(size=(60, 300, 2))[originals]
    if noise == "rounded":
        cases = np.array([case.round(1 + index % 4) for index, case in enumerate(cases)])
    else:
        cases += rng.normal(0, noise, cases.shape)
    series = list(cases * [1, 1000])
    original_of = {id(case): original for case, original in zip(series, originals, strict=True)}
    _, folds = split_classes(Dataset(series=series, targets=originals % 2))
    assert folds
    for fold in folds:
        train, test = (
            {original_of[id(case)] for case in part.series} for part in (fold.train, fold.test)
        )
        assert (train & test, len(train | test)) == (set(), 60)


def test_similar_cases_are_not_duplicates():
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    phases = np.sin(np.arange(50) / (2 + labels[:, None]) + rng.uniform(0, 7, (400, 1)))
    tight_cluster = np.sin(np.arange(50) / (2 + labels[:, None])) + rng.normal(0, 1e-3, (400, 50))
    low_amplitude = rng.normal(size=(400, 50)) * np.where(np.arange(400) < 100, 1e-3, 1)[:, None]
    for cases in phases, tight_cluster, low_amplitude:
        assert len(set(group_near_duplicates(list(cases[:, :, None]), labels))) > 380


def test_overlap_reduces_the_effective_sample_size_of_the_baseline_test():
    y_true = np.repeat([0, 1] * 10, 50)[:, None]
    y_pred = np.where(np.arange(1000)[:, None] < 550, y_true, 1 - y_true)
    beats = [
        compute_class_metrics(y_pred, y_true, np.arange(2), overlap)["beats_baseline"]
        for overlap in (1, 50)
    ]
    assert beats == [True, False]
