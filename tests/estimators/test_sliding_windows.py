"""A window has one score, however its log reaches the model and whatever else is in ``X``."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold, cross_val_score, train_test_split

from intesn import IntESNClassifier, IntESNDetector, IntESNRegressor, load_dataset, save_model
from intesn.cli import main
from intesn.errors import InputError
from intesn.network import Piece, Reference, Results
from intesn.network.batched import iter_pooled_counts
from intesn.network.window import Window
from intesn.training_files import train_on_file

WINDOW, HOP = 30, 7


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    rng = np.random.default_rng(0)
    fast = np.arange(2400) // 200 % 2
    values = np.sin(np.cumsum(0.3 + 0.4 * fast)) + rng.normal(0, 0.2, len(fast))
    path = tmp_path_factory.mktemp("sliding") / "log.csv"
    rows = (f"{x:.3f},{'fast' if y else 'slow'}\n" for x, y in zip(values, fast, strict=True))
    path.write_text("x,label\n" + "".join(rows))
    return path, values.round(3)


@pytest.fixture(scope="module")
def network(log):
    return train_on_file(log[0], window=WINDOW, hop=HOP, neurons=32)


def test_training_counts_each_window_as_the_model_does(network, log):
    """This covers the batched kernel, and the first windows, whose chains are not yet full."""
    samples = network.to_samples(log[1][:700])
    windows = [Window.cut(samples, start, WINDOW) for start in range(0, 700 - WINDOW + 1, HOP)]
    scores = np.zeros((len(windows), network.readout.outputs), int)
    for group, counts in iter_pooled_counts(network, windows):
        scores[group] = network.readout.compute_scores(counts, WINDOW, WINDOW)
    model = Reference(network).run_windows(samples)
    assert np.array_equal(Results.from_sums(network.readout, scores).scores, model.scores)
    assert network.notes["accuracy"] > 0.85


def test_a_log_its_loaded_windows_a_stream_and_the_command_agree(network, log, tmp_path, capsys):
    path, values = log
    model = IntESNClassifier.from_network(network)
    scores = model.decision_function(values)
    X, y = load_dataset(path, window=WINDOW, hop=HOP)
    assert np.array_equal(model.decision_function(X), scores)
    stream = model.stream()
    results = [stream.feed(part) for part in np.split(values, [1, 29, 30, 31, 100, 103, 1000])]
    assert np.concatenate(results).tolist() == model.predict(values).tolist()
    save_model(network, tmp_path / "model.npz")
    assert main(["predict", str(tmp_path / "model.npz"), str(path)]) == 0
    assert capsys.readouterr().out.split() == model.predict(values).tolist()
    assert model.score(values, np.where(np.arange(2400) // 200 % 2, "fast", "slow")) == (
        model.score(X, y)
    )


def test_loaded_windows_of_unnamed_channels_get_the_results_of_their_logs(network, log, tmp_path):
    logs = log[1][:400].reshape(2, 200)
    np.savez(tmp_path / "logs.npz", X=logs, y=["slow", "fast"])
    X, _ = load_dataset(tmp_path / "logs.npz", rows="cases", window=WINDOW, hop=HOP)
    model = IntESNClassifier.from_network(network)
    assert np.array_equal(model.decision_function(X), model.decision_function(list(logs)))


def test_an_isolated_window_is_scored_as_the_first_of_a_recording(network, log):
    model, values = IntESNClassifier.from_network(network), log[1][70:200]
    assert model.decision_function([values[:WINDOW]])[0] == model.decision_function(values)[0]
    isolated = Reference(network).feed(Piece(network.to_samples(values[:WINDOW])))
    first = Reference(network).run_windows(network.to_samples(values))
    assert np.array_equal(isolated.scores[0], first.scores[0])


@pytest.mark.parametrize(("window", "hop"), [(2, 1), (16, 1), (12, 5), (6, 9)])
def test_a_streamed_regressor_on_the_circuit_equals_the_whole_log(window, hop, tmp_path):
    values = np.random.default_rng(1).normal(size=400).round(2)
    rows = (f"{x},{y:.3f}\n" for x, y in zip(values, np.roll(values, 1) / 3, strict=True))
    (tmp_path / "log.csv").write_text("x,target\n" + "".join(rows))
    network = train_on_file(tmp_path / "log.csv", window=window, hop=hop, neurons=8)
    expected = IntESNRegressor.from_network(network).predict(values[:48])
    options = {"engine": "amaranth", "lanes": 8}
    stream = IntESNRegressor.from_network(network, backend="rtl", backend_options=options).stream()
    results = [stream.feed(part) for part in np.split(values[:48], [20, 44])]
    assert np.array_equal(np.concatenate(results), expected)


def test_loaded_windows_keep_their_scores_through_any_selection(network, log):
    model = IntESNClassifier.from_network(network)
    X, _ = load_dataset(log[0], window=WINDOW, hop=HOP)
    expected = model.decision_function(log[1])
    subset, _, indices, _ = train_test_split(X, np.arange(len(X)), random_state=0)
    for selection, key in [
        (subset, indices),
        (pickle.loads(pickle.dumps(subset)), indices),
        (X[::-5], slice(None, None, -5)),
        (X[expected > 0], expected > 0),
        ([X[40], X[3], X[40], X[-1]], [40, 3, 40, -1]),
        (X[17], [17]),
        ((subset.astype(np.float32) * 2 / 2).copy(), indices),
    ]:
        assert_array_equal(model.decision_function(selection), expected[key])
    with pytest.raises(InputError, match="pass them separately"):
        model.predict([X[5], log[1][:20]])


def test_the_score_of_a_plain_window_does_not_depend_on_its_neighbours(network, log):
    model = IntESNClassifier.from_network(network)
    X = load_dataset(log[0], window=WINDOW, hop=HOP)[0][:40]
    plain_windows = np.asarray(X)
    isolated = np.concatenate([model.decision_function([window]) for window in plain_windows])
    assert_array_equal(model.decision_function(plain_windows), isolated)
    assert_array_equal(model.decision_function(plain_windows[::-3]), isolated[::-3])
    with_context = model.decision_function(X)
    assert_array_equal(
        model.decision_function([plain_windows[8], X[9]]), [isolated[8], with_context[9]]
    )
    assert (isolated != with_context).any()


def test_fitting_on_loaded_windows_or_on_a_log_gives_the_model_of_the_command(network, log):
    path, values = log
    X, y = load_dataset(path, window=WINDOW, hop=HOP)
    order = np.random.default_rng(0).permutation(len(X))
    (step_labels,) = load_dataset(path)[1]
    expected = IntESNClassifier.from_network(network).decision_function(values)
    for model in (
        IntESNClassifier(neurons=32).fit(X, y),
        IntESNClassifier(neurons=32).fit(X[order], y[order]),
        IntESNClassifier(neurons=32, window=WINDOW, hop=HOP).fit(values, step_labels),
    ):
        assert (model.network_.window, model.network_.hop) == (WINDOW, HOP)
        assert_array_equal(model.decision_function(values), expected)
    assert len(IntESNDetector(neurons=8).fit(X).predict(values)) == len(X)


def test_cross_validation_scores_each_window_as_in_its_log(log):
    X, y = load_dataset(log[0], window=WINDOW, hop=HOP)
    folds = list(KFold(2, shuffle=True, random_state=0).split(X))
    accuracies = cross_val_score(IntESNClassifier(neurons=16), X, y, cv=folds)
    for accuracy, (train, test) in zip(accuracies, folds, strict=True):
        model = IntESNClassifier(neurons=16).fit(X[train], y[train])
        assert accuracy == np.mean(model.predict(log[1])[test] == y[test])


def test_a_windowed_regressor_takes_a_target_per_step_or_per_recording():
    amplitudes = np.linspace(1, 4, 8)
    logs = amplitudes[:, None] * np.random.default_rng(0).uniform(-1, 1, (8, 400))
    step_targets = np.repeat(amplitudes[:, None], 400, axis=1)
    per_recording, per_step = (
        IntESNRegressor(neurons=32, window=50, hop=25).fit(logs, y)
        for y in (amplitudes, step_targets)
    )
    assert per_step.predict(logs[0]).shape == (15,)
    assert_array_equal(per_step.predict(logs), per_recording.predict(logs))
    assert per_step.score(logs, step_targets) == per_step.score(logs, amplitudes) > 0.9
