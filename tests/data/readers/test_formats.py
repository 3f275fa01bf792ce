"""WAV, compressed CSV, Parquet, Excel and MATLAB files."""

import sys
import wave

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat, wavfile

from intesn import limits, load_dataset
from intesn.data import read_dataset
from intesn.errors import InputError

SOUND = np.random.default_rng(5).integers(-128, 128, (400, 2)) * 256
VALUES = np.random.default_rng(6).normal(size=(60, 2)).round(6)
LABELS = ["walk"] * 30 + ["run"] * 30
FRAME = pd.DataFrame(
    {"time": np.arange(60) / 50, "ax": VALUES[:, 0], "ay": VALUES[:, 1], "label": LABELS}
)
WRITERS = {
    "log.csv.gz": lambda path: FRAME.to_csv(path, index=False),
    "log.TSV.GZ": lambda path: FRAME.to_csv(path, sep="\t", decimal=",", compression="gzip"),
    "log.parquet": FRAME.to_parquet,
    "indexed.parquet": FRAME.set_index("time").to_parquet,
    "log.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
    "log.mat": lambda path: savemat(path, FRAME.to_dict("list")),
}


def save_wav(path, samples, width=2, rate=8000):
    counts = samples // 256 + 128 if width == 1 else samples << 8 * (width - 2)
    path.parent.mkdir(exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1], width, rate, 0, "NONE", ""))
        file.writeframes(
            b"".join(int(count).to_bytes(8, "little", signed=True)[:width] for count in counts.flat)
        )
    return path


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", WRITERS)
def test_log_is_equal_in_every_format(tmp_path, name):
    WRITERS[name](tmp_path / name)
    for path in tmp_path / name, tmp_path:
        dataset = read_dataset(path)
        assert (dataset.channel_names, dataset.step_targets[0].tolist()) == (("ax", "ay"), LABELS)
        assert_array_equal(dataset.series, [VALUES])
        assert_array_equal(dataset.timing.times, [FRAME["time"]])


@pytest.mark.parametrize("name", [*WRITERS, "sound.wav"])
def test_truncated_or_mislabelled_file_is_rejected(tmp_path, name):
    path = tmp_path / name
    WRITERS.get(name, lambda path: save_wav(path, SOUND))(path)
    for content in path.read_bytes()[:30], b"time,ax\n0,1\n" * 20:
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"{name}: it is damaged or is not a"):
            load_dataset(path)


@pytest.mark.parametrize("name", ["ones.csv.gz", "ones.parquet", "ones.mat", "ones.xlsx"])
def test_size_limit_applies_to_decompressed_data(tmp_path, monkeypatch, name):
    ones, path = pd.DataFrame({"level": np.ones(9000)}), tmp_path / name
    if name.endswith("mat"):
        savemat(path, ones.to_dict("list"), do_compression=True)
    else:
        {".gz": ones.to_csv, ".parquet": ones.to_parquet, ".xlsx": ones.to_excel}[path.suffix](path)
    monkeypatch.setattr(limits, "DATA_FILE_BYTES", path.stat().st_size)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        load_dataset(path)


@pytest.mark.parametrize("width", [1, 2, 3, 4, "float"])
def test_audio_is_equal_at_every_bit_depth(tmp_path, width):
    path = tmp_path / "sound.wav"
    if width == "float":
        wavfile.write(path, 8000, np.float32(SOUND / 32768))
    dataset = read_dataset(path if width == "float" else save_wav(path, SOUND, width))
    assert_array_equal(dataset.series, [SOUND])
    assert (dataset.timing.sample_rate, dataset.format_column_report()[-1]) == (
        8000,
        "sample rate: 8,000 Hz",
    )


def test_audio_directory_has_one_sample_rate(tmp_path, write):
    write(["file,speaker", "a.wav,1"], "index.csv")
    save_wav(tmp_path / "no/a.wav", SOUND[:100, :1])
    save_wav(tmp_path / "yes/a.wav", SOUND[:, 1:])
    with pytest.warns(UserWarning, match="skipped 'index.csv'"):
        series, labels = load_dataset(tmp_path)
    assert_array_equal(series[1], SOUND[:, 1])
    assert (len(series[0]), labels.tolist()) == (100, ["no", "yes"])
    save_wav(tmp_path / "yes/b.wav", SOUND[:, 1:], rate=16000)
    with pytest.warns(UserWarning, match="2 sample rates, and are resampled to 8,000 Hz"):
        assert list(map(len, load_dataset(tmp_path)[0])) == [100, 400, 200]


def test_sheet_option_is_needed_only_if_several_sheets_hold_series(tmp_path):
    path, dated = tmp_path / "book.xlsx", FRAME.assign(time=pd.date_range("2024-01-01", periods=60))
    with pd.ExcelWriter(path) as book:
        pd.DataFrame([["Rig", 4], ["Rate", 50]]).to_excel(book, sheet_name="Cover")
        dated[::-1].to_excel(book, sheet_name="Monday", index=False)
    assert_array_equal(load_dataset(path)[0], [VALUES])
    with pd.ExcelWriter(path, mode="a") as book:
        FRAME.assign(ay=[0.5] * 9 + ["oops"] * 51).to_excel(book, sheet_name="Tuesday")
    with pytest.raises(InputError, match=r"(?s)sheet='Monday'.*sheet='Tuesday'"):
        load_dataset(path)
    assert_array_equal(load_dataset(path, sheet="monday")[0], [VALUES])
    with pytest.raises(InputError, match="line 11, column 'ay': 'oops' is not a number"):
        load_dataset(path, sheet="Tuesday")


@pytest.mark.parametrize(
    "variables",
    [
        {"signal": VALUES},
        {"x": VALUES[:, 0], "y": VALUES[:, 1:], "rpm": 1797},
        {"t": np.arange(60) / 50, "data": VALUES.T},
        {"log": {"drive_end": VALUES[:, 0], "fan_end": VALUES[:, 1]}},
    ],
)
def test_matlab_variables_are_channels(tmp_path, variables):
    savemat(tmp_path / "run.mat", {**variables, "Fs": 50})
    dataset = read_dataset(tmp_path / "run.mat")
    assert_array_equal(dataset.series, [VALUES])
    assert (dataset.timing.sample_rate, dataset.has_targets) == (50, False)


def test_matlab_cases_keep_labels_and_skipped_variables_are_reported(tmp_path):
    savemat(tmp_path / "set.mat", {"X": VALUES.reshape(3, 20, 2), "y": np.array([*"aba"], object)})
    series, labels = load_dataset(tmp_path / "set.mat")
    assert (series.tolist(), labels.tolist()) == (VALUES.reshape(3, 20, 2).tolist(), [*"aba"])
    savemat(tmp_path / "run.mat", {"level": VALUES[:, 0], "gains": [1, 2, 3]})
    with pytest.warns(UserWarning, match="'gains' are left out"):
        assert_array_equal(load_dataset(tmp_path / "run.mat")[0], VALUES[:, 0])


@pytest.mark.parametrize(
    ("name", "library"), [("log.xlsx", "openpyxl"), ("log.parquet", "pyarrow")]
)
def test_missing_library_error_names_the_extra(tmp_path, monkeypatch, name, library):
    WRITERS[name](tmp_path / name)
    monkeypatch.setitem(sys.modules, library, None)
    for module in "excel", "parquet":
        monkeypatch.delitem(sys.modules, f"intesn.data.readers.{module}", raising=False)
    with pytest.raises(InputError, match=rf"pip install {library}.*intesn\[formats\]"):
        load_dataset(tmp_path / name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "recordings", "channels", "classes", "rate"),
    [
        ("bearings-48k/train", 6, 1, 6, 48000),
        ("bearings-12k", 36, 1, 9, 12000),
        ("digits", 800, 1, 10, 8000),
        ("watch", 140, 6, 7, None),
        ("skab", 34, 8, 2, None),
    ],
)
def test_published_recordings_load_without_options(
    public_data, name, recordings, channels, classes, rate
):
    dataset = read_dataset(public_data / "sensors" / name)
    assert (len(dataset.series), dataset.channel_count, dataset.timing.sample_rate) == (
        recordings,
        channels,
        rate,
    )
    assert len(set().union(*map(set, dataset.expand_step_targets()))) == classes
