"""Column roles: a numeric column is a channel unless its name and its values show otherwise."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from intesn import IntESNClassifier, load_dataset
from intesn.data import Layout, read_dataset
from intesn.data.schema.names import ROLES_BY_NAME, NameRole, classify_name
from intesn.errors import InputError

RNG = np.random.default_rng(3)
ROWS = 120
TIME = np.arange(ROWS) / 100
NOISE = RNG.normal(size=(ROWS, 2)).round(3)
LABELS = np.repeat(["walk", "run", "sit"], 40)
MEASUREMENTS = {
    "noise": RNG.normal(size=ROWS).round(3),
    "counts of both signs": RNG.integers(-30000, 30000, ROWS),
    "a slow wave": (20 + np.sin(np.arange(ROWS) / 9)).round(3),
}
OTHER_VALUES = {
    "small counts": RNG.integers(0, 6, ROWS),
    "a running total": RNG.integers(1, 300, ROWS).cumsum(),
    "a counter": np.arange(ROWS),
    "blocks": np.arange(ROWS) // 30,
    "a constant": np.ones(ROWS),
}
LABEL_ROLES = NameRole.LABEL, NameRole.TARGET
KNOWN_NAMES = sorted(ROLES_BY_NAME)


def format_csv(columns):
    return pd.DataFrame(columns).to_csv(index=False)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=250, derandomize=True, deadline=None)
@given(
    name=st.sampled_from(KNOWN_NAMES) | st.from_regex(r"[a-z]{1,6}", fullmatch=True),
    template=st.sampled_from(
        ["{}", "{}", "{}_id", "{} (ms)", "{}_ms", "sample {}", "{}2", "{} no"]
    ),
    spelling=st.sampled_from([str.lower, str.upper, str.title]),
    values=st.sampled_from([*MEASUREMENTS.values(), *OTHER_VALUES.values()]),
    other_columns=st.sampled_from([{}, {"Zeit [s]": TIME}, {"Zeit [s]": TIME, "Klasse": LABELS}]),
    is_first=st.booleans(),
)
def test_every_numeric_column_is_in_the_column_report(
    tmp_path_factory, name, template, spelling, values, other_columns, is_first
):
    name, others = spelling(template.format(name)), {**other_columns, "Pegel": NOISE[:, 0]}
    path = tmp_path_factory.getbasetemp() / "columns.csv"
    path.write_text(format_csv({name: values, **others} if is_first else {**others, name: values}))
    try:
        dataset = read_dataset(path)
    except InputError as error:
        assert repr(name) in str(error)
        assert error.questions[0].readings
        return
    channels, *other_lines = dataset.format_column_report()
    assert "Pegel" in dataset.channel_names
    if name in dataset.channel_names:
        actual = np.concatenate(dataset.series)[:, dataset.channel_names.index(name)]
        assert_array_equal(np.sort(actual), np.sort(values))
    assert sum(repr(name) in line for line in [channels, *other_lines]) == 1
    assert (repr(name) in channels) == (name in dataset.channel_names)


@pytest.mark.parametrize("values", MEASUREMENTS)
def test_measurement_is_a_channel_under_any_name(write, values):
    names = [name for name in KNOWN_NAMES if classify_name(name) not in LABEL_ROLES]
    for name in [*names, "Id", "T", "uv_index", "rise time", "pump_id"]:
        path = write(format_csv({"Time [s]": TIME, name: MEASUREMENTS[values], "q": NOISE[:, 0]}))
        dataset = read_dataset(path)
        assert (dataset.channel_names, len(dataset.series)) == ((name, "q"), 1)


@pytest.mark.parametrize("time", [{}, {"date": pd.date_range("2024-01-01", periods=ROWS)}])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ticks", OTHER_VALUES["a running total"]),
        ("t", MEASUREMENTS["a slow wave"]),
        ("i", MEASUREMENTS["counts of both signs"]),
        ("second", MEASUREMENTS["noise"]),
        ("Id", OTHER_VALUES["small counts"]),
        ("Id", np.repeat([0, -5, -10, -15], 30)),
    ],
)
def test_counter_name_without_counter_values_is_a_channel(write, time, name, values):
    series, _ = load_dataset(write(format_csv({**time, name: values, "q": NOISE[:, 0]})))
    assert_array_equal(series, np.c_[values, NOISE[:, 0]])


def test_time_or_case_name_with_other_values_is_ambiguous(write):
    path = write(format_csv({"time": NOISE[:, 0], "q": NOISE[:, 1]}))
    with pytest.raises(InputError, match=r"(?s)'time' does not rise.*time='none'"):
        load_dataset(path)
    assert_array_equal(load_dataset(path, time="none")[0], NOISE)
    for name in "device_id", "id":
        path = write(
            format_csv({"time": TIME, name: RNG.choice([256, 700], ROWS), "q": NOISE[:, 1]})
        )
        with pytest.raises(InputError, match=rf"(?s)'{name}' is named like a case.*case="):
            load_dataset(path)


@pytest.mark.parametrize("templates", [["{}", "ERR", "ERR"], ["{}mV", "{}V"], ["{}-", "{}-", "{}"]])
def test_malformed_numbers_are_not_labels(write, templates):
    cells = [templates[index % len(templates)].format(index * 7 % 100) for index in range(ROWS)]
    with pytest.raises(InputError, match=r"line \d+, column 'level': .* is not a number"):
        load_dataset(write(format_csv({"time": TIME, "q": NOISE[:, 0], "level": cells})))


@pytest.mark.parametrize(
    "leaks",
    [
        {"activity_code": np.repeat([2, 7, 1], 40)},
        {"Nummer": np.repeat([0, 1, 2], 40)},
        {"is_walk": np.repeat([1, 0, 0], 40), "speed_setting": np.repeat([0.5, 2.5, 0], 40)},
    ],
)
def test_copy_of_the_label_is_not_a_channel(write, leaks):
    path = write(format_csv({"time": TIME, "ax": NOISE[:, 0], **leaks, "label": LABELS}))
    with pytest.warns(UserWarning, match="restates the label"):
        assert read_dataset(path).channel_names == ("ax",)
    assert read_dataset(path, Layout(channels=["ax", *leaks])).channel_names == ("ax", *leaks)


def test_code_that_changes_with_the_label_is_not_a_channel(write):
    labels, stimuli = (
        np.tile(np.repeat(["up", "down"], 10), 6),
        np.repeat(np.arange(12) * 7 % 13, 10),
    )
    path = write(format_csv({"time": TIME, "ax": NOISE[:, 0], "stim": stimuli, "label": labels}))
    with pytest.warns(UserWarning, match="'stim' restates the label"):
        assert read_dataset(path).channel_names == ("ax",)


def test_id_beside_iq_is_a_channel(write):
    columns = {"time": TIME, "ID": np.repeat([0, 5, 10], 40), "IQ": NOISE[:, 0]}
    assert read_dataset(write(format_csv(columns))).channel_names == ("ID", "IQ")


def test_copy_of_the_subdirectory_label_is_not_a_channel(write, tmp_path):
    for code, name in enumerate(["walk", "run"]):
        write(format_csv({"ax": NOISE[:, code], "activity": code}), f"{name}/take.csv")
    with pytest.warns(UserWarning, match="'activity' restates the label"):
        assert read_dataset(tmp_path).channel_names == ("ax",)


def test_extra_column_of_a_later_file_is_in_the_column_report(write, tmp_path):
    write(format_csv({"ax": NOISE[:, 0]}), "walk/a.csv")
    write(format_csv({"ax": NOISE[:, 0], "ay": NOISE[:, 1]}), "walk/b.csv")
    assert (
        "left out, as not among the channels: 'ay'" in read_dataset(tmp_path).format_column_report()
    )


def test_only_text_column_is_the_label_with_a_warning(write):
    path = write(format_csv({"time": TIME, "dust": NOISE[:, 0], "wind_from": LABELS}))
    with pytest.warns(UserWarning, match=r"(?s)'wind_from' is the only text.*label='none'"):
        load_dataset(path)
    with pytest.warns(UserWarning, match="'wind_from' are left out, as text"):
        assert_array_equal(load_dataset(path, label="none")[0], NOISE[:, 0])


def test_unit_number_and_cycle_counter_identify_recordings(write):
    series = [RNG.normal(size=(length, 18)).round(2) for length in (30, 45, 38)]
    rows = [
        " ".join(map(str, [unit + 1, cycle + 1, *values]))
        for unit, actual_series in enumerate(series)
        for cycle, values in enumerate(actual_series)
    ]
    actual, labels = load_dataset(write(rows, "pumps_train.txt"))
    assert labels is None
    for actual_series, expected_series in zip(actual, series, strict=True):
        assert_array_equal(actual_series, expected_series)


def test_dataset_keeps_its_times_and_groups(write):
    subjects, trials = np.repeat(["1.1", "1.10"], 60), np.tile(np.repeat([1, 2], 30), 2)
    columns = {"subject": subjects, "trial": trials, "ax": NOISE[:, 0]}
    columns["time"] = np.tile(TIME[:30], 4)
    dataset = read_dataset(write(format_csv(columns)))
    assert dataset.provenance.groups == {
        "subject": ["1.1", "1.1", "1.10", "1.10"],
        "trial": list("1212"),
    }
    assert_array_equal(dataset.timing.times, [TIME[:30]] * 4)
    assert dataset.format_column_report() == [
        "channels: 'ax'",
        "case: 'subject', 'trial'",
        "time: 'time'",
    ]


@pytest.mark.parametrize("index", [None, "when"])
def test_data_frame_reads_the_same_as_its_csv(write, index):
    when = pd.date_range("2024-03-01", periods=ROWS, freq="20ms", tz="UTC")
    columns = {"when": when, "Id": NOISE[:, 0], "i": NOISE[:, 1], "n": range(ROWS)}
    frame = pd.DataFrame({**columns, "activity": pd.Categorical(LABELS)})[::-1]
    file = read_dataset(write(frame.to_csv(index=False)))
    dataset = read_dataset(frame.set_index(index) if index else frame)
    assert (dataset.report.column_roles, dataset.channel_names) == (
        file.report.column_roles,
        ("Id", "i"),
    )
    for actual_series in file, dataset:
        assert_array_equal(actual_series.series[0], NOISE)
        assert_array_equal(actual_series.step_targets[0], LABELS)


def test_estimator_selects_the_channels_of_data_frames():
    waves = [np.sin(TIME * speed + index) for index in range(6) for speed in (20, 150)]
    frames = [pd.DataFrame({"time": TIME, "i": wave, "q": 9 + NOISE[:, 1]}) for wave in waves]
    labels = ["slow", "fast"] * 6
    with pytest.warns(UserWarning, match="'time' are left out; if they are channels"):
        fitted = IntESNClassifier(neurons=64).fit(frames, labels)
    assert fitted.network_.channel_names == ("i", "q")
    others = [frame[["q", "i"]].rename(columns=str.upper) for frame in frames]
    assert fitted.predict(others).tolist() == labels
