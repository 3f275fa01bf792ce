"""Audio, WFDB, EDF, SigMF and raw files, their annotations, and files with misleading suffixes."""

import json
import sys

import edfio
import numpy as np
import pytest
import soundfile
import wfdb
from numpy.testing import assert_allclose, assert_array_equal

from intesn import limits, load_dataset
from intesn.data import Hints, Layout, read_dataset
from intesn.errors import InputError
from tests.data.readers.advice import apply_reading, list_readings

COUNTS = np.random.default_rng(0).integers(-128, 128, (1000, 2)).astype(np.int16) * 256


def list_runs(labels):
    """Return each run of equal labels as (label, length)."""
    starts = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]])
    return list(zip(labels[starts].tolist(), np.diff([*starts, len(labels)]).tolist(), strict=True))


@pytest.fixture
def audio_path(tmp_path):
    soundfile.write(tmp_path / "take.wav", COUNTS, 1000)
    return tmp_path / "take.wav"


@pytest.mark.parametrize(
    ("name", "subtype"), [("a.flac", "PCM_16"), ("a.flac", "PCM_24"), ("a.aiff", "PCM_16")]
)
def test_other_audio_formats_give_16_bit_counts(tmp_path, name, subtype):
    soundfile.write(tmp_path / name, COUNTS, 16_000, subtype)
    dataset = read_dataset(tmp_path / name)
    assert_array_equal(dataset.series, [COUNTS])
    assert dataset.timing.sample_rate == 16_000


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT"])
def test_wav_is_read_without_soundfile(tmp_path, monkeypatch, subtype):
    for name, name_subtype in ("a.wav", subtype), ("a.flac", "PCM_16"):
        soundfile.write(tmp_path / name, COUNTS / 32768, 8000, name_subtype)
    monkeypatch.setitem(sys.modules, "soundfile", None)
    assert_array_equal(load_dataset(tmp_path / "a.wav")[0], COUNTS)
    with pytest.raises(InputError, match="pip install soundfile"):
        load_dataset(tmp_path / "a.flac")


def test_lazy_audio_is_read_in_chunks_with_no_length_limit(audio_path, monkeypatch):
    monkeypatch.setattr("intesn.data.readers.audio.CHUNK_STEPS", 300)
    for name in "SERIES_LENGTH", "DATA_FILE_BYTES":
        monkeypatch.setattr(limits, name, 100)
    for path in audio_path, audio_path.parent:
        chunks = list(read_dataset(path, hints=Hints(lazy=True)).series[0].iter_chunks())
        assert list(map(len, chunks)) == [300, 300, 300, 100]
        assert_array_equal(np.concatenate(chunks), COUNTS)


def test_label_track_labels_its_audio(audio_path, write):
    write(["0.000\t0.250\thum", "\\\t20\t90", "0,250\t0,900\tloud tick"], "take.txt")
    for path in audio_path, audio_path.parent:
        with pytest.warns(UserWarning, match="10.0% of the steps have no annotation"):
            dataset = read_dataset(path)
        assert_array_equal(dataset.series, [COUNTS[:900]])
        assert list_runs(dataset.step_targets[0]) == [("hum", 250), ("loud tick", 650)]
    assert_array_equal(read_dataset(audio_path, hints=Hints(needs_targets=False)).series, [COUNTS])


@pytest.mark.filterwarnings("ignore:.*no annotation")
def test_gaps_between_annotations_have_four_readings(audio_path, write):
    write(["0.1\t0.2\ttick", "0.5\t0.8\tpop"], "take.txt")
    named, skipped, held, unlabelled = (apply_reading(audio_path, index) for index in range(4))
    rest = "background"
    expected = [(rest, 100), ("tick", 100), (rest, 300), ("pop", 300), (rest, 200)]
    assert list_runs(named.step_targets[0]) == expected
    assert (list(map(len, skipped.series)), skipped.targets.tolist()) == (
        [100, 300],
        ["tick", "pop"],
    )
    assert_array_equal(skipped.series[1], COUNTS[500:800])
    assert list_runs(held.step_targets[0]) == [("tick", 500), ("pop", 500)]
    assert not unlabelled.has_targets


@pytest.mark.parametrize(
    "lines",
    [
        ["start,end,label", "0,0.25,hum", '0.25,1,"tick"'],
        ["0, 0.25, hum", "0.25, 1, tick"],
        ["Take 1", "", "0;0,25;hum", "0,25;1;tick"],
        ["\ufeff0 2.5e-1 hum", "2.5e-1   1 tick"],
    ],
)
def test_label_track_dialects_give_the_same_labels(audio_path, write, lines):
    write(lines, "take.txt")
    assert list_runs(read_dataset(audio_path).step_targets[0]) == [("hum", 250), ("tick", 750)]


@pytest.mark.parametrize("line_number", [1, 3])
def test_faulty_line_of_a_label_track_is_reported(audio_path, write, line_number):
    lines = ["0\t0.5\thum", "0.5\t1\ttick"]
    lines.insert(line_number - 1, "n/a\t0.7\tpop")
    write(lines, "take.txt")
    with pytest.raises(InputError, match=rf"take.txt: line {line_number}: .* is not a start"):
        load_dataset(audio_path)


def test_transcript_beside_audio_is_not_a_label_track(audio_path, write):
    write("Turn the lights on", "take.txt")
    assert_array_equal(load_dataset(audio_path)[0], COUNTS)


def test_annotation_after_the_end_is_rejected(audio_path, write):
    write(["0\t400\thum", "400\t1000\ttick"], "take.txt")
    with pytest.raises(InputError, match=r"'tick' starts at 400 s, but the recording ends at 1 s"):
        load_dataset(audio_path)


def save_wfdb(directory, name, rhythms, names=("MLII", "V5")):
    wfdb.wrsamp(
        name,
        250,
        ["mV"] * 2,
        list(names),
        d_signal=COUNTS // 256,
        fmt=["16"] * 2,
        adc_gain=[200] * 2,
        baseline=[0] * 2,
        write_dir=str(directory),
    )
    samples, notes = np.array([0, 100, 300, 600, 700]), [rhythms[0], "", "", rhythms[1], ""]
    wfdb.wrann(name, "atr", samples, symbol=[*"+NV+N"], aux_note=notes, write_dir=str(directory))


@pytest.mark.parametrize("name", ["100.hea", "100.dat", ""])
def test_wfdb_record_has_physical_units_and_beat_labels(tmp_path, name):
    save_wfdb(tmp_path, "100", ["(N", "(N"])
    dataset = read_dataset(tmp_path / name)
    assert_allclose(dataset.series, [COUNTS / 256 / 200])
    assert (dataset.channel_names, dataset.timing.sample_rate) == (("MLII", "V5"), 250)
    assert list_runs(dataset.step_targets[0]) == [("N", 200), ("V", 300), ("N", 500)]


def test_wfdb_record_with_beats_and_rhythms_offers_both(tmp_path):
    save_wfdb(tmp_path, "201", ["(N", "(AFIB"])
    rhythms = apply_reading(tmp_path / "201.hea", 1)
    assert list_runs(rhythms.step_targets[0]) == [("N", 600), ("AFIB", 400)]
    assert not apply_reading(tmp_path / "201.hea", 2).has_targets


@pytest.mark.filterwarnings("ignore:.*RECORDS")
def test_wfdb_directory_offers_the_channels_that_its_records_share(tmp_path, write):
    save_wfdb(tmp_path, "100", ["(N", "(N"])
    save_wfdb(tmp_path, "101", ["(N", "(AFIB"], names=("V1", "MLII"))
    write(["100", "101"], "RECORDS")
    dataset = apply_reading(tmp_path, 0)
    assert_allclose(dataset.series, COUNTS.T[:, :, None] / 256 / 200)
    assert set(dataset.step_targets[1]) == {"N", "V"}


def test_wfdb_segments_are_read_once_as_part_of_their_record(tmp_path, write):
    for name in "a1", "a2":
        save_wfdb(tmp_path, name, ["(N", "(N"])
    write(["a/2 2 250 2000", "a1 1000", "a2 1000"], "a.hea")
    assert_allclose(read_dataset(tmp_path).series, [np.r_[COUNTS, COUNTS] / 256 / 200])


def test_text_with_the_suffix_of_edf_is_a_table(write):
    path = write(["Probe export", "speed\theat", *(f"{x}\t{y}" for x, y in COUNTS)], "cast.EDF")
    assert_array_equal(load_dataset(path)[0], COUNTS)


def test_edf_with_two_rates_offers_each_and_keeps_its_annotations(tmp_path):
    eeg, temperature = COUNTS[:, 0] / 256, np.arange(10.0)
    signals = [
        edfio.EdfSignal(eeg, 100, label="EEG"),
        edfio.EdfSignal(temperature, 1, label="Temp"),
    ]
    stages = [edfio.EdfAnnotation(0, 4, "wake"), edfio.EdfAnnotation(4, 6, "sleep")]
    edfio.Edf(signals, annotations=stages).write(path := tmp_path / "a.edf")
    assert list_readings(path) == [{"channels": x} for x in [("EEG",), ("Temp",), ("EEG", "Temp")]]
    dataset = apply_reading(path, 2)
    expected = np.c_[eeg, np.minimum(np.arange(1000) / 100, 9)]
    assert_allclose(dataset.series, [expected], atol=0.01)
    assert list_runs(dataset.step_targets[0]) == [("wake", 400), ("sleep", 600)]
    assert read_dataset(path, hints=Hints(channel_names=("temp",))).timing.sample_rate == 1


@pytest.mark.parametrize("name", ["a.sigmf-meta", "a.sigmf-data", ""])
def test_sigmf_recording_has_i_and_q_channels_and_labels(tmp_path, write, name):
    COUNTS.tofile(tmp_path / "a.sigmf-data")
    header = {"core:datatype": "ci16_le", "core:sample_rate": 2e6, "core:version": "1.0.0"}
    annotations = [
        {"core:sample_start": start, "core:sample_count": 500, "core:label": label}
        for start, label in [(0, "bpsk"), (500, "fm")]
    ]
    metadata = {
        "global": header,
        "captures": [{"core:sample_start": 0}],
        "annotations": annotations,
    }
    write(json.dumps(metadata), "a.sigmf-meta")
    dataset = read_dataset(tmp_path / name)
    assert_array_equal(dataset.series, [COUNTS])
    assert dataset.timing.sample_rate == 2e6
    assert list_runs(dataset.step_targets[0]) == [("bpsk", 500), ("fm", 500)]


@pytest.mark.parametrize(
    ("name", "stored_type", "options"),
    [
        ("a.cf32", "<f4", {}),
        ("a.cs16", "<i2", {}),
        ("a.bin", ">i2", {"dtype": "ci16_be"}),
        ("a.iq", "<f4", {"dtype": "complex64"}),
        ("a.dat", "<i2", {"dtype": "int16", "interleaved": 2}),
    ],
)
def test_raw_samples_are_read_by_suffix_or_type(tmp_path, name, stored_type, options):
    COUNTS.astype(stored_type).tofile(tmp_path / name)
    assert_array_equal(load_dataset(tmp_path / name, **options)[0], COUNTS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
@pytest.mark.parametrize(
    "samples", [COUNTS // 9, (COUNTS / 7).astype("f4"), (COUNTS // 4096 + 128).astype("u1")]
)
def test_binary_file_is_named_as_binary(tmp_path, samples, encoding):
    samples.tofile(tmp_path / "packed.dat")
    with pytest.raises(InputError, match=r"packed.dat: it is a binary file.*dtype='int16'"):
        load_dataset(tmp_path / "packed.dat", encoding=encoding)


@pytest.mark.parametrize(("dtype", "message"), [("float64", "not whole samples"), ("O", "neither")])
def test_wrong_raw_type_is_rejected(tmp_path, dtype, message):
    COUNTS[:999].tofile(tmp_path / "a.bin")
    with pytest.raises(InputError, match=message):
        read_dataset(tmp_path / "a.bin", Layout(dtype=dtype))


@pytest.mark.parametrize(
    "lines",
    [
        [
            "# A comment",
            "@problemName toy",
            "@classLabel true up down",
            "@data",
            "1,2:up",
            "3,4:down",
        ],
        [
            "@relation toy",
            "@attribute a real",
            "@attribute b real",
            "@attribute c {up,down}",
            "@data",
            "1,2,up",
            "3,4,down",
        ],
    ],
)
def test_archive_content_is_recognised_under_a_text_suffix(write, lines):
    series, labels = load_dataset(write(lines, "toy.txt"))
    assert (series.tolist(), labels.tolist()) == ([[1, 2], [3, 4]], ["up", "down"])
