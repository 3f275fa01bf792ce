"""The axes of arrays, and the named arrays of MATLAB, HDF5, TDMS and JSON files."""

import json

import h5py
import numpy as np
import pytest
from nptdms import ChannelObject, TdmsWriter
from numpy.testing import assert_array_equal
from scipy.io import savemat

from intesn import load_dataset
from intesn.data import Hints, Layout, read_dataset
from intesn.errors import InputError
from tests.data.readers.advice import apply_reading, list_readings

VALUES = np.random.default_rng(0).normal(size=(1500, 3)).round(4)


@pytest.mark.parametrize("other_name", ["sr", "Fs_Hz", "SamplingFrequency"])
def test_shaft_rate_is_not_taken_for_the_sample_rate(tmp_path, other_name):
    savemat(tmp_path / "a.mat", {"rig": {"rate": 30, "accel": VALUES[:, 0], other_name: 20_000}})
    assert read_dataset(tmp_path / "a.mat").timing.sample_rate == 20_000


@pytest.mark.parametrize("names", [("rate", "speed"), ("fs", "sr")])
def test_competing_sample_rates_are_listed(tmp_path, names):
    savemat(tmp_path / "a.mat", {"accel": VALUES[:, 0], names[0]: 30, names[1]: 20_000})
    assert list_readings(tmp_path / "a.mat") == [{"sample_rate": 30}, {"sample_rate": 20_000}]
    assert apply_reading(tmp_path / "a.mat", 1).timing.sample_rate == 20_000


@pytest.mark.parametrize("hints", [Hints(), Hints(rows_are_steps=True)])
@pytest.mark.parametrize("name", ["a.mat", "a.npy"])
def test_channels_first_matrix_has_two_readings(tmp_path, name, hints):
    path = tmp_path / name
    savemat(path, {"val": VALUES.T}) if name == "a.mat" else np.save(path, VALUES.T)
    swapped = apply_reading(path, 0, hints)
    assert_array_equal(swapped.series, [VALUES])
    assert_array_equal(apply_reading(path, 1, hints).series, VALUES.T[:, :, None])
    model_hints = Hints(channel_count=3, training_layout=swapped.report.layout)
    assert_array_equal(read_dataset(path, hints=model_hints).series, [VALUES])


@pytest.mark.parametrize("shape", [(10, 1, 12), (5, 3, 100)])
def test_channels_first_cases_have_two_readings(tmp_path, shape):
    cases = VALUES.ravel()[: np.prod(shape)].reshape(shape)
    np.savez(tmp_path / "a.npz", X=cases, y=np.arange(len(cases)) % 2)
    assert_array_equal(apply_reading(tmp_path / "a.npz", 0).series, cases.swapaxes(1, 2))
    assert_array_equal(apply_reading(tmp_path / "a.npz", 1).series, cases)


def test_tall_matrix_of_many_columns_has_two_readings(tmp_path):
    np.save(tmp_path / "a.npy", matrix := np.random.default_rng(1).normal(size=(900, 16)))
    assert_array_equal(apply_reading(tmp_path / "a.npy", 0).series, [matrix])
    assert len(apply_reading(tmp_path / "a.npy", 1).series) == 900


def test_labels_that_fit_only_the_columns_make_them_the_cases(tmp_path):
    savemat(tmp_path / "a.mat", {"X": VALUES[:40], "y": [1, 2, 1]})
    series, labels = load_dataset(tmp_path / "a.mat")
    assert (series.tolist(), labels.tolist()) == (VALUES[:40].T.tolist(), [1, 2, 1])


def test_interleaved_rows_of_an_array_are_split_into_channels(tmp_path):
    np.save(tmp_path / "a.npy", (axes := VALUES + np.array([0, 50, 1000])).reshape(-1, 60))
    assert_array_equal(apply_reading(tmp_path / "a.npy", 0).series, axes.reshape(-1, 20, 3))
    np.savez(tmp_path / "a.npz", X=axes.reshape(-1, 60), y=np.arange(75) % 2)
    assert load_dataset(tmp_path / "a.npz")[0].shape == (75, 60)
    assert load_dataset(tmp_path / "a.npz", interleaved=3)[0].shape == (75, 20, 3)


def test_npz_with_training_and_test_sets_offers_each(tmp_path):
    cases = VALUES.reshape(-1, 50, 3)
    np.savez(
        tmp_path / "a.npz", x_train=cases[:4], y_train=[*"abab"], x_test=cases[4:6], y_test=[*"ba"]
    )
    dataset = apply_reading(tmp_path / "a.npz", 1)
    assert_array_equal(dataset.series, cases[4:6])
    assert dataset.targets.tolist() == [*"ba"]


def test_series_of_different_lengths_are_offered_separately(tmp_path):
    savemat(tmp_path / "a.mat", {"x": VALUES[:, 0], "y2": VALUES[:, 1], "slow": VALUES[:100, 2]})
    assert_array_equal(apply_reading(tmp_path / "a.mat", 0).series, [VALUES[:, :2]])
    assert_array_equal(apply_reading(tmp_path / "a.mat", 1).series, [VALUES[:100, 2:]])
    with pytest.raises(InputError, match=r"no array for variables='fast'; it has 'x'"):
        load_dataset(tmp_path / "a.mat", variables="fast")


def test_variable_names_may_contain_the_number_of_their_recording(tmp_path):
    for number, values in ("097", VALUES[:100]), ("105", VALUES[100:200]):
        savemat(
            tmp_path / f"{number}.mat",
            {f"X{number}_DE": values[:, 0], f"X{number}_FE": values[:, 1]},
        )
    assert_array_equal(load_dataset(tmp_path)[0], VALUES[:200, :2].reshape(2, 100, 2))


def test_files_with_fewer_variables_offer_the_common_channels(tmp_path):
    savemat(tmp_path / "1.mat", {"X097_DE": VALUES[:, 0], "X097_FE": VALUES[:, 1]})
    savemat(tmp_path / "2.mat", {"X105_DE": VALUES[:, 2]})
    assert_array_equal(apply_reading(tmp_path, 0).series, VALUES.T[[0, 2], :, None])


def test_matlab_cells_are_recordings_with_their_labels(tmp_path):
    cells = np.array([VALUES[:70, 0], VALUES[:90, 1], VALUES[:80, 2]], object)
    savemat(tmp_path / "a.mat", {"X": cells, "y": [4, 5, 4]})
    dataset = apply_reading(tmp_path / "a.mat", 0)
    assert [series[:, 0].tolist() for series in dataset.series] == [x.tolist() for x in cells]
    assert dataset.targets.tolist() == [4, 5, 4]


def test_matlab_7_3_is_read_in_matlab_axis_order(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        for name, values in {"signal": VALUES.T, "Fs": [[250.0]]}.items():
            file.create_dataset(name, data=values).attrs["MATLAB_class"] = np.bytes_("double")
    with (tmp_path / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    dataset = read_dataset(tmp_path / "a.mat")
    assert_array_equal(dataset.series, [VALUES])
    assert dataset.timing.sample_rate == 250


def test_hdf5_cases_keep_their_labels_groups_and_rate(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(X=VALUES.reshape(3, -1, 3), y=["up", "down", "up"], subject=[7, 7, 8])
        file["X"].attrs["sample_rate"] = 500
    dataset = read_dataset(tmp_path / "a.h5")
    assert_array_equal(dataset.series, VALUES.reshape(3, -1, 3))
    assert (dataset.targets.tolist(), dataset.timing.sample_rate) == (["up", "down", "up"], 500)
    assert dataset.provenance.groups == {"subject": ["7", "7", "8"]}


def test_hdf5_groups_can_be_recordings_or_channels(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for index, label in enumerate(["good", "worn"]):
            file[f"run{index}/accel"] = VALUES[:, index]
            file[f"run{index}"].attrs["label"] = label
    recordings = apply_reading(tmp_path / "a.h5", 0)
    assert_array_equal(recordings.series, VALUES.T[:2, :, None])
    assert recordings.targets.tolist() == ["good", "worn"]
    assert_array_equal(apply_reading(tmp_path / "a.h5", 1).series, [VALUES[:, :2]])
    assert_array_equal(apply_reading(tmp_path / "a.h5", 3).series, [VALUES[:, 1:2]])


def test_hdf5_pandas_store_and_oversized_dataset_are_rejected(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_group("frame").attrs["pandas_type"] = "frame"
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file.create_dataset("x", (1 << 40,), "f8", chunks=(1024,))
    for name, message in ("a.h5", "pandas store"), ("b.h5", "unpacks to more than"):
        with pytest.raises(InputError, match=message):
            load_dataset(tmp_path / name)


def test_tdms_channels_keep_their_names_and_the_rate_of_their_group(tmp_path):
    def make_channel(group, name, values, period):
        return ChannelObject(group, name, values.copy(), {"wf_increment": period})

    fast = [make_channel("Fast", name, VALUES[:, i], 1 / 25_600) for i, name in enumerate("ab")]
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment(fast)
    dataset = read_dataset(tmp_path / "a.tdms")
    assert_array_equal(dataset.series, [VALUES[:, :2]])
    assert (dataset.channel_names, dataset.timing.sample_rate) == (("a", "b"), 25_600)
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment([*fast, make_channel("Slow", "oil", VALUES[:100, 2], 0.1)])
    slow = apply_reading(tmp_path / "a.tdms", 1)
    assert (slow.channel_names, slow.timing.sample_rate) == (("Slow.oil",), 10)
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment([fast[0], make_channel("Decimated", "a", VALUES[::10, 0], 1 / 2560)])
    assert list_readings(tmp_path / "a.tdms") == [
        {"variables": (x,)} for x in ("Decimated", "Fast")
    ]


@pytest.mark.parametrize("names", [["ax"], ["ax", "ay", "az"]])
def test_json_export_has_names_a_rate_and_classes(tmp_path, write, names):
    values = VALUES[:60, : len(names)]
    sensors = [{"name": name, "units": "g"} for name in names]
    document = {"payload": {"interval_ms": 10, "sensors": sensors, "values": values.tolist()}}
    for name in "shake.a1x", "shake.b1x", "still.a1x", "still.b1x":
        write(json.dumps(document), f"training/{name}.json")
    dataset = read_dataset(tmp_path)
    assert_array_equal(dataset.series, [values] * 4)
    assert (dataset.channel_names, dataset.timing.sample_rate) == (tuple(names), 100)
    assert dataset.targets.tolist() == ["shake", "shake", "still", "still"]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_json_records_are_the_rows_of_a_table(write, name):
    rows = [
        {"time": i / 50, "acc": {"x": x}, "label": "ab"[i // 30]}
        for i, x in enumerate(VALUES[:60, 0])
    ]
    text = json.dumps(rows) if name == "a.json" else map(json.dumps, rows)
    dataset = read_dataset(write(text, name), Layout())
    assert_array_equal(dataset.series, [VALUES[:60, :1]])
    assert dataset.step_targets[0].tolist() == ["a"] * 30 + ["b"] * 30


@pytest.mark.filterwarnings("ignore:.*missing values")
def test_json_numbers_may_be_quoted(write):
    path = write('{"fs": "50", "ax": ["1.5", "n/a", 3, "2"]}', "a.json")
    dataset = read_dataset(path)
    assert (dataset.series[0].ravel().tolist(), dataset.timing.sample_rate) == (
        [1.5, 1.5, 3, 2],
        50,
    )
    with pytest.raises(InputError, match="'oops' in 'ax' is not a number"):
        read_dataset(write('{"ax": ["1.5", "oops", 3, "2"]}', "a.json"))
