"""Which files of a directory are recordings, and the classes and groups that their paths give."""

import gzip
from itertools import product

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from intesn import load_dataset
from intesn.data import Hints, Layout, read_dataset
from intesn.errors import InputError
from tests.data.readers.advice import apply_reading, list_readings

VALUES = np.random.default_rng(0).normal(size=(40, 2)).round(3)
ROWS = [f"{x},{y}" for x, y in VALUES]
LOG = ["ax,ay", *ROWS]


def save_audio(path, rate=8000):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.sin(2 * np.pi * 500 * np.arange(rate // 10) / rate) / 2, rate)


def test_classes_with_different_text_suffixes_are_all_read(tmp_path, write):
    for name in "run/0.csv", "run/1.csv", "sit/0.txt", "walk/0.log":
        write(LOG, name)
    path = write(LOG, "fall/0.csv.gz")
    path.write_bytes(gzip.compress(path.read_bytes()))
    series, labels = load_dataset(tmp_path)
    assert_array_equal(series, [VALUES] * 5)
    assert labels.tolist() == ["fall", "run", "run", "sit", "walk"]


def test_class_in_another_format_is_never_skipped_silently(tmp_path, write):
    for name in "run/0.csv", "run/1.csv", "sit/0.csv":
        write(ROWS, name)
    np.save(write("", "fall/0.npy"), VALUES)
    with pytest.raises(InputError, match=r"several formats.*fall/0\.npy"):
        load_dataset(tmp_path)
    assert apply_reading(tmp_path, -1).targets.tolist() == ["fall", "run", "run", "sit"]
    assert apply_reading(tmp_path, 0).targets.tolist() == ["run", "run", "sit"]


def test_symbolic_links_are_followed_except_into_a_cycle(tmp_path, write):
    write(LOG, "data/run/0.csv")
    (tmp_path / "data/sit").symlink_to(write(LOG, "elsewhere/0.csv").parent)
    (tmp_path / "data/run/loop").symlink_to(tmp_path / "data")
    assert load_dataset(tmp_path / "data")[1].tolist() == ["run", "sit"]
    (tmp_path / "data/walk").symlink_to(tmp_path / "unmounted")
    with pytest.raises(InputError, match="walk is a broken symbolic link"):
        load_dataset(tmp_path / "data")


def test_files_named_by_time_are_read_in_order(tmp_path, write):
    for minute in 20, 0, 10:
        write([f"{x + minute}\t{y}" for x, y in VALUES], f"2031.05.01.10.{minute:02}.39")
    series, labels = load_dataset(tmp_path)
    assert_allclose(series, [VALUES + np.array([minute, 0]) for minute in (0, 10, 20)])
    assert labels is None


def test_metadata_beside_an_export_is_skipped_and_named(tmp_path, write):
    write(LOG, "Signal.csv")
    write(["key,value", "release,3.4.5", "number,77", "maker,acme"], "meta/handset.csv")
    with pytest.warns(UserWarning, match="skipped 'meta/handset.csv'"):
        assert_array_equal(load_dataset(tmp_path)[0], VALUES)
    write(["event,time", "START,0.0", "PAUSE,1.5"], "meta/time.csv")
    assert_array_equal(apply_reading(tmp_path, 0).series, [VALUES])


def test_one_odd_file_among_recordings_is_skipped_only_if_it_differs(tmp_path, write):
    for name in "1.csv", "2.csv", "3.txt":
        write(LOG, name)
    write(["gain", "4", "8"], "gains.dat")
    with pytest.warns(UserWarning, match="skipped 'gains.dat', as"):
        assert_array_equal(load_dataset(tmp_path)[0], [VALUES] * 3)


def test_files_of_simultaneous_sensors_are_offered_by_name(tmp_path, write):
    for name, rows in ("Accel.csv", ROWS), ("Spin.csv", ROWS[::-1]):
        write(
            ["time,x,y", *(f"{17 * 10**17 + i * 10**7},{row}" for i, row in enumerate(rows))], name
        )
    write("", "Marks.csv")
    assert list_readings(tmp_path) == [{"files": x} for x in ("Accel.csv", "Spin.csv", "*.csv")]
    assert_array_equal(apply_reading(tmp_path, 1).series, [VALUES[::-1]])


def test_sensor_files_with_different_columns_name_a_file_to_select(tmp_path, write):
    write(LOG, "Accelerometer.csv")
    write(["gx,gy", *ROWS], "Gyroscope.csv")
    with pytest.raises(InputError, match=r"files='Accelerometer\.csv'"):
        load_dataset(tmp_path)
    assert_array_equal(load_dataset(tmp_path, files="Accelerometer.csv")[0], VALUES)


def test_lists_beside_audio_directories_are_not_the_data(tmp_path, write):
    for word, take in product(["go", "no"], "01"):
        save_audio(tmp_path / word / f"{take}.wav")
    write(["go/0.wav", "no/0.wav"], "testing_list.txt")
    write(["go/1.wav 1 0.5", "no/1.wav 0 0.5"], "validation_list.txt")
    with pytest.warns(UserWarning, match="skipped 'testing_list.txt', 'validation_list.txt'"):
        assert load_dataset(tmp_path)[1].tolist() == ["go", "go", "no", "no"]


def test_two_sample_rates_are_resampled_to_the_lower(tmp_path):
    save_audio(tmp_path / "hum/0.wav", 48_000)
    save_audio(tmp_path / "hum/1.wav", 44_100)
    with pytest.warns(UserWarning, match="resampled to 44,100 Hz"):
        dataset = read_dataset(tmp_path)
    assert dataset.timing.sample_rate == 44_100
    assert_allclose(dataset.series[0][100:-100], dataset.series[1][100:-100], atol=40)


def test_rows_that_are_buffers_have_two_readings(tmp_path, write):
    buffers = np.random.default_rng(1).integers(400, 600, (4, 12, 32))
    for name, rows in zip(["calm_1", "calm_2", "rattle_1", "rattle_2"], buffers, strict=True):
        write([" ".join(map(str, row)) for row in rows], f"{name}.csv")
    cases = apply_reading(tmp_path, 0)
    assert_array_equal(cases.series, buffers.reshape(48, 32, 1))
    assert cases.targets.tolist() == ["calm"] * 24 + ["rattle"] * 24
    assert_array_equal(apply_reading(tmp_path, 1).series, buffers)
    model_hints = Hints(channel_count=1, training_layout=cases.report.layout)
    assert_array_equal(read_dataset(tmp_path, hints=model_hints).series, cases.series)


def test_interleaved_buffers_get_both_questions_in_one_error(tmp_path, write):
    axes = np.random.default_rng(1).integers(-50, 50, (2, 20, 16, 3)) + np.array([0, 0, 1000])
    for name, rows in zip(["calm", "rattle"], axes.reshape(2, 20, 48), strict=True):
        write([" ".join(map(str, row)) for row in rows], f"{name}.csv")
    with pytest.raises(InputError, match=r"(?s)rows='cases' label='none'.*interleaved=3"):
        load_dataset(tmp_path)
    series, labels = load_dataset(tmp_path, rows="cases", label="none", interleaved=3)
    assert_array_equal(series, axes.reshape(40, 16, 3))
    assert labels.tolist() == ["calm"] * 20 + ["rattle"] * 20


@pytest.mark.parametrize(
    ("template", "index"), [("{subject}-{state}-{take}", 1), ("{state}_{subject}_{take}", 0)]
)
@pytest.mark.parametrize("states", [["awake", "drowsy"], [3, 7]])
def test_names_with_a_subject_and_a_class_offer_patterns(tmp_path, write, template, index, states):
    for subject, state, take in product(["pa", "pb"], states, "12"):
        write(LOG, template.format(subject=subject, state=state, take=take) + ".csv")
    dataset = apply_reading(tmp_path, index)
    subjects = dataset.provenance.groups[dataset.report.layout.group]
    pairs = sorted(zip(subjects, dataset.targets.tolist(), strict=True))
    assert pairs == sorted([*product(["pa", "pb"], states)] * 2)
    assert len(set(apply_reading(tmp_path, 2).targets)) == 4
    assert not apply_reading(tmp_path, 3).has_targets


def test_group_option_on_audio_advises_a_name_pattern(tmp_path):
    for word, speaker, take in product(["go", "no"], ["0a2b", "77fe"], "01"):
        save_audio(tmp_path / word / f"{speaker}_nohash_{take}.wav")
    assert list_readings(tmp_path, group="speaker") == [{"name_pattern": "{group}_*_*"}]
    dataset = apply_reading(tmp_path, 0, group="speaker")
    assert dataset.provenance.groups == {"speaker": ["0a2b", "0a2b", "77fe", "77fe"] * 2}
    assert dataset.targets.tolist() == ["go"] * 4 + ["no"] * 4


def test_name_pattern_can_span_subdirectories(tmp_path, write):
    for subject, activity in product(["ann", "bob"], ["run", "sit"]):
        write(LOG, f"{subject}/{activity} (1).csv")
    dataset = read_dataset(tmp_path, Layout(name_pattern="{group}/{label} (*)"))
    assert dataset.targets.tolist() == ["run", "sit"] * 2
    assert dataset.provenance.groups == {"group": ["ann", "ann", "bob", "bob"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name_pattern": "{label}-*"}, "a_1.csv does not match name_pattern"),
        ({"name_pattern": "{speaker}_*"}, r"they are \{label\}, \{group\} and \*"),
        ({"files": "*.wav"}, r"none of its files matches files='\*.wav'"),
    ],
)
def test_unusable_patterns_are_rejected(tmp_path, write, options, message):
    write(LOG, "a_1.csv")
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path, **options)
