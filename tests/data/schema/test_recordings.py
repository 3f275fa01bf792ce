"""Logs, their clocks, their windows, and directories of logs."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from intesn import load_dataset
from intesn.data import Hints, Layout, read_dataset
from intesn.data.layout import TargetKind
from intesn.errors import InputError

VALUES = np.random.default_rng(1).normal(size=60).round(3)
SHUFFLE = np.random.default_rng(2).permutation(60)
DATETIMES = [datetime(2023, 12, 20, 22) + timedelta(hours=13 * step) for step in range(60)]
TIMES = {
    "ISO": ("date", "%Y-%m-%d %H:%M:%S"),
    "with a zone": ("when", "%Y-%m-%dT%H:%M:%S.%f+01:00"),
    "day first": ("Datum", "%d.%m.%Y %H:%M"),
    "month first": ("date", "%m/%d/%Y %I:%M %p"),
    "month names": ("date", "%d %b %Y %H:%M"),
    "two columns": ("Date,Time", "%d/%m/%Y,%H:%M:%S"),
    "calendar": ("year,month,day,hour", "%Y,%m,%d,%H"),
}


def make_log(header, times, order=range(60)):
    return [f"{header},level", *(f"{times[step]},{VALUES[step]}" for step in order)]


@pytest.mark.parametrize("spelling", TIMES)
def test_dates_in_every_format_order_the_rows(write, spelling, recwarn):
    header, template = TIMES[spelling]
    times = [timestamp.strftime(template) for timestamp in DATETIMES]
    for order in range(60), range(59, -1, -1):
        assert_array_equal(load_dataset(write(make_log(header, times, order)))[0], VALUES)
    assert not recwarn
    with pytest.warns(UserWarning, match="sorted"):
        assert_array_equal(load_dataset(write(make_log(header, times, SHUFFLE)))[0], VALUES)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("order", [range(60), SHUFFLE])
@pytest.mark.parametrize("name", ["t", "timestamp_ms", "sample", "", "Unnamed: 0", "Messpunkt"])
def test_row_counter_is_not_a_channel(write, name, order):
    assert_array_equal(load_dataset(write(make_log(name, np.arange(60) * 10, order)))[0], VALUES)


@pytest.mark.parametrize("name", ["id", "packet_id", "Sample Index", "label_id", "device_id"])
def test_id_beside_the_time_is_not_a_channel(write, name):
    ids = [7] * 60 if name == "device_id" else np.arange(60) % 25
    times = [f"{step / 10},{ids[step]}" for step in range(60)]
    dataset = read_dataset(write(make_log(f"time,{name}", times)))
    assert dataset.channel_names == ("level",)
    assert len(dataset.series) == 1


def test_a_temperature_named_t_and_an_axis_named_y_are_channels(write):
    rows = [f"{step},{value},{-value},{value / 2}" for step, value in enumerate(VALUES)]
    assert read_dataset(write(["time,T,x,y", *rows])).channel_names == ("T", "x", "y")


@pytest.mark.parametrize(
    ("times", "step"),
    [
        (["59:58.5", "59:59.0"], 0.5),
        (["12:34.5", "12:35.0"], 0.5),
        (["23:59:59", "24:00:01"], 2),
        (["11:59 AM", "12:01 PM"], 120),
        (["10:15:00:250", "10:15:00:750"], 0.5),
        (["30 OCT 2024 23:00", "31 OCT 2024 01:00"], 7200),
        (["2024-10-27T02:30+02:00", "2024-10-27T02:00+01:00"], 1800),
    ],
)
def test_timestamps_are_converted_to_seconds(write, times, step):
    assert np.diff(read_dataset(write(make_log("time", times, range(2)))).timing.times[0]) == [step]


@pytest.mark.parametrize("zone", ["Z", "+01:00"])
def test_a_long_log_with_a_zone_keeps_its_steps(write, zone):
    times = np.datetime64("2024-03-30T12:00") + np.arange(3000)
    path = write(
        ["time,level", *(f"{time}:00{zone},{index % 7}" for index, time in enumerate(times))]
    )
    assert set(np.diff(read_dataset(path).timing.times[0])) == {60}


def test_a_clock_may_pass_midnight(write):
    times = [f"{datetime(2024, 1, 1, 23, 59, 30) + timedelta(seconds=s):%X}" for s in range(60)]
    assert_array_equal(load_dataset(write(make_log("time", times)))[0], VALUES)


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_clock_restart_is_rejected_instead_of_sorted(write, jitter):
    path = write(make_log("time", np.arange(60) % 30 + jitter * VALUES))
    with pytest.raises(
        InputError, match=r"(?s)line 32: the time .* goes back .*split_at_restarts=True"
    ):
        load_dataset(path)
    assert_array_equal(load_dataset(path, time="none")[0], VALUES)


def test_dates_that_sort_in_two_ways_are_ambiguous(write):
    days = ["01/02/2024", "03/01/2024", "02/01/2024", "01/03/2024"]
    with pytest.raises(InputError, match="day or the month first"):
        load_dataset(path := write(make_log("date", days, range(4))))
    with pytest.warns(UserWarning, match="sorted"):
        series = read_dataset(path, Layout(date_order="mdy", sort_rows=True)).series[0]
    assert_array_equal(series[:, 0], VALUES[[0, 3, 2, 1]])


def test_a_long_gap_starts_a_new_series(write):
    with pytest.warns(UserWarning, match="long gaps that start a new series: 1"):
        X, _ = load_dataset(write(make_log("time", range(60), [*range(10), *range(20, 60)])))
    assert list(map(len, X)) == [10, 40]


def test_block_number_with_an_unknown_name_is_ambiguous(write):
    path = write(make_log("wafer", np.arange(60) // 20))
    with pytest.raises(InputError, match=r"(?s)'wafer' numbers its rows in blocks.*case="):
        load_dataset(path)
    assert_array_equal(load_dataset(path, case="wafer")[0], VALUES.reshape(3, 20))


def test_key_that_distinguishes_shared_times_is_ambiguous(write):
    path = write(make_log("time,store", [f"{step // 2},{step % 2 + 5}" for step in range(60)]))
    with pytest.raises(InputError, match=r"(?s)each value of column 'store'.*case="):
        load_dataset(path)
    assert_array_equal(load_dataset(path, case="store")[0], VALUES.reshape(30, 2).T)


@pytest.mark.parametrize("header", ["series_id,step", "sample,time"])
def test_numbered_columns_beside_a_step_counter_are_channels(write, header):
    series = np.random.default_rng(0).normal(size=(4, 10, 20))
    lines = [f"{header},{','.join(f'x{index}' for index in range(20))},activity,activity_id"]
    for case, step in np.ndindex(4, 10):
        lines.append(f"{case},{step},{','.join(map(str, series[case, step]))},k{case},{case}")
    assert_array_equal(load_dataset(write(lines))[0], series)


def test_windows_are_views_with_their_majority_label(write):
    labels = ["sit"] * 22 + ["walk"] * 38
    rows = [f"{value},{-value},{label}" for value, label in zip(VALUES, labels, strict=True)]
    path = write(["ax,ay,activity", *rows])
    windows, actual = load_dataset(path, window=8, hop=3)
    starts = range(0, 53, 3)
    assert_array_equal(windows[:, :, 0], [VALUES[start : start + 8] for start in starts])
    assert np.shares_memory(windows[0], windows[1])
    assert actual.tolist() == ["sit" if start < 18 else "walk" for start in starts]
    series, by_step = load_dataset(path)
    assert (series.shape, by_step.tolist()) == ((1, 60, 2), [labels])
    with pytest.raises(InputError, match="longer than the longest recording, which has 60"):
        load_dataset(path, window=61)


def test_a_window_takes_the_measured_target_of_its_last_step(write):
    rows = [f"{value},{value * 2}" for value in VALUES]
    assert_array_equal(load_dataset(write(["u,target", *rows]), window=20)[1], VALUES[19::20] * 2)


def test_directory_takes_labels_from_subdirectories_and_matches_columns_by_name(write, tmp_path):
    write(["time,ax,ay", "0,1,2", "1,3,4"], "walk/take10.csv")
    write(["AY;Time;AX", "6,5;0;5"], "walk/take2.CSV")
    write(["time,ax,ay", "0,7,8"], "run/take1.csv")
    write("Recorded in May", "README.txt")
    write("junk", "run/._take1.csv")
    series, labels = load_dataset(tmp_path)
    assert [item.tolist() for item in series] == [[[7, 8]], [[5, 6.5]], [[1, 2], [3, 4]]]
    assert labels.tolist() == ["run", "walk", "walk"]
    write(["time,ax", "0,7"], "walk/take3.csv")
    with pytest.raises(InputError, match=r"take3.csv: the channels 'ay' are missing"):
        load_dataset(tmp_path)


def test_non_numeric_subdirectory_is_rejected_for_regression(write, tmp_path):
    for name in "runs/0.5/a.csv", "runs/walk/b.csv":
        write(["x,y", "1.5,2", "3,4.5", "2,1"], name)
    with pytest.raises(InputError, match=r"path of walk.b\.csv is its target.*'walk'"):
        read_dataset(tmp_path / "runs", hints=Hints(target_kind=TargetKind.NUMBERS))


def test_directory_takes_labels_from_a_column(write, tmp_path):
    write(["ax,label", "1.5,3", "2.5,3"], "monday/a.csv")
    write(["ax,label", "3.5,4.0", "4.5,4.0"], "monday/b.csv")
    assert load_dataset(tmp_path)[1].tolist() == [3, 4]
    write(["ax,label", "1.5,walk"], "monday/a.csv")
    write(["ax,label", "3.5,Walk"], "monday/b.csv")
    with pytest.raises(InputError, match=r"b.csv: label 'Walk' is nearly 'walk' of monday/a.csv"):
        load_dataset(tmp_path)
    write(["ax", "3.5"], "monday/c.csv")
    with pytest.raises(InputError, match=r"a.csv has labels, but monday/c.csv has none"):
        load_dataset(tmp_path)


def make_event_log(blank):
    labels = [[blank] * 10 + [event] * 5 + [blank] * 15 for event in ("fall", "jump")]
    steps = enumerate(zip(VALUES, np.concatenate(labels), strict=True))
    return [
        "recording,ax,label",
        *(f"{index // 30},{value},{label}" for index, (value, label) in steps),
    ]


def test_blank_labels_need_the_unlabelled_option(write):
    path = write(make_event_log(""))
    with pytest.raises(InputError, match=r"(?s)line 2 \(50 in all\).*unlabelled='skip'"):
        load_dataset(path, window=5)
    named_result = load_dataset(write(make_event_log("rest"), "named.csv"), window=5)
    for actual, expected in zip(
        load_dataset(path, window=5, unlabelled="rest"), named_result, strict=True
    ):
        assert_array_equal(actual, expected)
    assert load_dataset(path, unlabelled="hold")[1].tolist() == ["fall", "jump"]


def test_unlabelled_stretches_can_be_left_out(write):
    labels = [""] * 7 + ["sit"] * 10 + ["?"] * 23 + ["walk"] * 20
    path = write(["ax,label", *map("{},{}".format, VALUES, labels)])
    with pytest.warns(UserWarning, match=r"line 2 \(30 in all\).*left out"):
        windows, actual = load_dataset(path, window=10, unlabelled="skip")
    assert_array_equal(windows, [VALUES[7:17], VALUES[40:50], VALUES[50:]])
    assert actual.tolist() == ["sit", "walk", "walk"]


@pytest.mark.filterwarnings("ignore:.*the target is missing")
@pytest.mark.parametrize("marker", ["NA", "", "-"])
def test_numeric_target_with_missing_values_stays_numeric(write, marker):
    dust = [marker if index in (12, 19) else 50 + SHUFFLE[index] for index in range(60)]
    path = write(["temp,dust", *map("{},{}".format, VALUES, dust)])
    windows, targets = load_dataset(path, label="dust", window=10)
    assert_array_equal(windows, np.delete(VALUES.reshape(6, 10), 1, axis=0))
    assert targets.tolist() == [dust[index] for index in (9, 29, 39, 49, 59)]
    dataset = read_dataset(path, Layout(label="dust"))
    assert dataset.report.target_kind is TargetKind.NUMBERS
    assert np.concatenate(dataset.step_targets).tolist() == [
        item for item in dust if item != marker
    ]


@pytest.mark.parametrize(
    "template",
    [
        "{}.{}.csv",
        "{}_0{}.csv",
        "{}{}.csv",
        "{}.3f{}a.ingestion.csv",
        "{}_2024-03-01T10-15-0{}.csv",
        "007_{}_{}.csv",
    ],
)
def test_directory_takes_labels_from_file_names(write, tmp_path, template):
    for name in "shake", "tap_left":
        for take in range(2):
            write(make_log("time", range(60)), template.format(name, take))
    assert load_dataset(tmp_path)[1].tolist() == ["shake", "shake", "tap_left", "tap_left"]


@pytest.mark.parametrize("names", [["log_2024-01-31", "log_2024-02-01"], ["monday", "friday"]])
def test_file_names_without_classes_give_no_labels(write, tmp_path, names):
    for name in names:
        write(make_log("time", range(60)), f"{name}.csv")
    assert load_dataset(tmp_path)[1] is None


def test_train_and_test_subdirectories_are_not_classes(write, tmp_path):
    for name in "train/walk/a.csv", "train/run/a.csv", "test/walk/a.csv":
        write(make_log("time", range(60)), name)
    with pytest.warns(UserWarning, match="'test', 'train' are read as one set"):
        assert load_dataset(tmp_path)[1].tolist() == ["walk", "run", "walk"]
