"""The .ts, .arff, .npy and .npz formats."""

import io
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from intesn import limits, load_dataset, save_model
from intesn.errors import InputError
from intesn.sim.examples import random_network

pytestmark = pytest.mark.filterwarnings("ignore:.*missing values")
TS_HEADER = ["# A comment", "@problemName toy", "@classLabel true up down", "@data"]


@pytest.mark.parametrize(
    ("name", "suffixes"),
    [
        ("DodgerLoopGame", [".tsv"]),
        ("ShakeGestureWiimoteZ", [".tsv"]),
        ("Chinatown", [".arff", ".txt"]),
        ("ECG200", [".arff", ".txt"]),
    ],
)
def test_archive_set_is_equal_in_every_format(public_data, name, suffixes):
    series, labels = load_dataset(public_data / "formats" / f"{name}_TRAIN.ts")
    for suffix in suffixes:
        other, other_labels = load_dataset(public_data / "formats" / f"{name}_TRAIN{suffix}")
        assert other_labels.dtype.kind == "i"
        assert_array_equal(other_labels, labels)
        for actual, expected in zip(other, series, strict=True):
            assert_allclose(actual, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "shape", "counts"),
    [
        ("UnitTestTimeStamps_TRAIN.ts", (4, 4), {1: 2, 2: 2}),
        ("Covid3Month_TRAIN.ts", (140, 84), None),
        ("Covid3Month_disc_TRAIN.ts", (140, 84), {0: 29, 1: 75, 2: 36}),
        ("CardanoSentiment_TRAIN.ts", (74, 24, 2), None),
        ("ArrowHead_TRAIN", (36, 251), {0: 12, 1: 12, 2: 12}),
        ("ECG200_TRAIN", (100, 96), {1: 69, 2: 31}),
        ("ECG200_TRAIN.arff", (100, 96), {-1: 31, 1: 69}),
        ("ERing_TRAIN.arff", (30, 65, 4), dict.fromkeys(range(1, 7), 5)),
    ],
)
def test_archive_files_have_their_published_sizes(public_data, name, shape, counts):
    series, targets = load_dataset(public_data / "formats" / name)
    assert series.shape == shape
    if counts is None:
        assert targets.dtype.kind == "f"
    else:
        assert dict(zip(*np.unique(targets, return_counts=True), strict=True)) == counts


def test_relational_arff_matches_scipy(public_data):
    from scipy.io import arff

    path = public_data / "formats" / "ERing_TRAIN.arff"
    expected = [np.array(row[0].tolist()).T for row in arff.loadarff(path)[0]]
    assert_array_equal(load_dataset(path)[0], expected)


def test_archive_gaps_are_filled_and_padding_is_trimmed(public_data):
    with pytest.warns(UserWarning, match="65 missing values"):
        load_dataset(public_data / "formats" / "DodgerLoopGame_TRAIN.tsv")
    series, _ = load_dataset(public_data / "formats" / "ShakeGestureWiimoteZ_TRAIN.tsv")
    assert (min(map(len, series)), max(map(len, series))) == (41, 385)


def test_single_column_file_loads_as_one_series(public_data):
    path = public_data / "datasets" / "santafe_laser.txt"
    series, targets = load_dataset(path)
    assert_array_equal(series, np.loadtxt(path))
    assert targets is None


def test_gaps_are_forward_filled_and_trailing_gaps_are_padding(write):
    path = write([*TS_HEADER, "?,2,?,4,?,?:1,?,?,5,6,NaN:up", "7:8:down"], "toy.ts")
    with pytest.warns(UserWarning, match="5 missing values"):
        series, labels = load_dataset(path)
    assert series[0].tolist() == [[2, 1], [2, 1], [2, 1], [4, 5], [4, 6]]
    assert series[1].tolist() == [[7, 8]]
    assert labels.tolist() == ["up", "down"]


def test_timestamps_are_not_read_as_values(write):
    lines = ["@timeStamps true", "@data", "(2007-01-01 00:00:00,241.97),(2007-01-01 00:01:00,3)"]
    assert load_dataset(write(lines, "toy.ts"))[0].tolist() == [[241.97, 3]]


@pytest.mark.parametrize(
    ("last_line", "message"),
    [
        ("1,x:3,4:up", r"line 6, step 2: 'x' is not a number"),
        ("1,inf:3,4:up", r"line 6, step 2: 'inf' is infinite"),
        ("1,2:up", "line 6: the case has 1 channels, not 2"),
        ("1,2:3:up", "line 6: the channels .* differ in length"),
        ("1,2:3,4", "line 6: the label is missing"),
        ("1,2:3,4:do", "line 6: label 'do' is not among"),
        ("?,?:?,?:up", r"case 2 \(line 6\) has no values"),
        ("1,2:?,?:up", "no values in channel 2"),
    ],
)
def test_invalid_case_is_reported_with_its_line_number(write, last_line, message):
    with pytest.raises(InputError, match=f"toy.ts: .*{message}"):
        load_dataset(write([*TS_HEADER, "1,2:3,4:down", last_line], "toy.ts"))


def test_npz_round_trip(tmp_path):
    series = np.random.default_rng(0).integers(-128, 128, (4, 6, 2)).astype(np.int8)
    np.savez(tmp_path / "set.npz", X=series, y=[1.0, 2.0, 1.0, 2.0])
    loaded, labels = load_dataset(tmp_path / "set.npz")
    assert_array_equal(loaded, series)
    assert (loaded.dtype.kind, labels.tolist(), labels.dtype.kind) == ("f", [1, 2, 1, 2], "i")


@pytest.mark.parametrize("shape", [(50,), (50, 3), (5, 40), (5, 7, 2)])
def test_npy_keeps_its_shape(tmp_path, shape):
    values = np.random.default_rng(0).normal(size=shape)
    np.save(tmp_path / "values.npy", values)
    assert_array_equal(load_dataset(tmp_path / "values.npy")[0], values)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": np.ones((4, 20)), "y": [1, 2, 3]}, r"y has shape \(3,\) for 4 series"),
        ({"X": np.ones((2, 20)), "y": [1, np.nan]}, r"y\[1\] is missing"),
        ({"X": np.array([[1, 2], [3]], object)}, "pickled"),
        ({"a": [1], "b": [2]}, "arrays 'a', 'b'"),
        ({"X": np.full((2, 3, 2), np.inf)}, "case 1, step 1 is infinite"),
        ({"X": np.ones((2, 3, 2000))}, "axes may be swapped"),
        ({"X": np.ones((3, 2), complex)}, "real numbers"),
    ],
)
def test_invalid_arrays_are_rejected(tmp_path, arrays, message):
    np.savez(tmp_path / "set.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path / "set.npz")


@pytest.mark.parametrize("option", ["channels", "ignore"])
def test_column_options_are_rejected_for_files_without_columns(tmp_path, write, option):
    np.save(tmp_path / "values.npy", np.ones((50, 3)))
    for path in tmp_path / "values.npy", write([*TS_HEADER, "1,2:3,4:up"], "toy.ts"):
        with pytest.raises(InputError, match="select named columns"):
            load_dataset(path, **{option: ["1"]})


def test_window_takes_multiple_integer_targets_from_its_last_step(tmp_path):
    targets = np.arange(24).reshape(1, 12, 2)
    np.savez(tmp_path / "set.npz", X=np.ones((1, 12, 3)), y=targets)
    assert_array_equal(load_dataset(tmp_path / "set.npz", window=4)[1], targets[0, 3::4])


def test_header_with_oversized_shape_is_rejected(tmp_path):
    header = io.BytesIO()
    oversized = {"descr": "<f8", "fortran_order": False, "shape": (1 << 40,)}
    np.lib.format.write_array_header_1_0(header, oversized)
    (tmp_path / "claim.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "claim.npz", "w") as archive:
        archive.writestr("X.npy", header.getvalue())
    for name in "claim.npy", "claim.npz":
        with pytest.raises(InputError, match="damaged"):
            load_dataset(tmp_path / name)


def test_files_without_a_dataset_are_rejected(tmp_path, write, monkeypatch):
    save_model(random_network(), tmp_path / "model.npz")
    for path, message in (
        (tmp_path / "model.npz", "is a model"),
        (tmp_path / "absent.csv", "cannot read .*absent.csv"),
        (write("", "empty.ts"), "is empty"),
        (write("\n \n", "blank.csv"), "is empty"),
        (write(TS_HEADER, "header.ts"), "no data"),
        (write("PK", "sheet.ods"), "save it as CSV"),
        (write("PK", "sheet.xlsx"), "damaged or is not an xlsx file"),
    ):
        with pytest.raises(InputError, match=message):
            load_dataset(path)
    monkeypatch.setattr(limits, "SERIES_LENGTH", 2)
    with pytest.raises(InputError, match="3 steps, and the limit is 2"):
        load_dataset(write("5\n3\n9\n"))
    monkeypatch.setattr(limits, "DATA_FILE_BYTES", 4)
    with pytest.raises(InputError, match="6 bytes, and the limit is 4"):
        load_dataset(write("5\n3\n9\n"))
