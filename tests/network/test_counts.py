"""A sensor's counts enter the core unchanged, whatever units the data had."""

import warnings
from itertools import groupby

import numpy as np
import pytest
from scipy.io import wavfile

import intesn
from intesn import Counts, IntESNClassifier, IntESNForecaster
from intesn.cli import main
from intesn.errors import InputError
from intesn.hardware.deployment import Deployment
from intesn.hardware.design import Design

Y = np.arange(16) % 2
WAVES = np.sin(np.arange(40) * (0.3 + 0.4 * Y[:, None]) + np.arange(16)[:, None])


def train_network(X, **parameters):
    return IntESNClassifier(neurons=16, **parameters).fit(X, Y).network_


def create_deployment(network, counts=None):
    return Deployment(Design(network, 1), counts)


def quantise_to_range(low, high):
    return np.rint(np.interp(WAVES, [WAVES.min(), WAVES.max()], [low, high]))


@pytest.mark.parametrize(
    ("low", "high", "parameters", "bits", "unsigned"),
    [
        (-32768, 32767, {}, 16, False),
        (0, 65535, {}, 16, True),
        (0, 4095, {}, 16, False),
        (-100_000, 100_000, {}, 24, False),
        (0, 4095, {"input_bits": 12}, 12, True),
        (-2048, 2047, {"input_bits": 12}, 12, False),
        (100, 600, {"input_bits": 12, "counts": Counts(unsigned=True)}, 12, True),
        (0, 2**32 - 1, {"input_bits": 32}, 32, True),
    ],
)
def test_integers_get_a_port_of_their_converters_width(low, high, parameters, bits, unsigned):
    X = quantise_to_range(low, high)
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # The ends of the range are not clipped.
        network = train_network(X, **parameters)
    port = create_deployment(network)
    assert (port.counts.bits, port.counts.unsigned, port.is_bit_mapping) == (bits, unsigned, True)
    counts = X.reshape(-1, 1).astype(np.int64)
    np.testing.assert_array_equal(port.to_samples(counts), network.to_samples(counts))


def test_a_forecaster_keeps_headroom_for_its_series_to_grow():
    series = np.arange(300.0) * 100
    network = IntESNForecaster(neurons=40, trend=False).fit(series).network_
    assert network.to_samples([70_000]) == 70_000


def test_a_loud_wav_gets_16_bits(tmp_path, capsys):
    for label in 0, 1:
        (tmp_path / f"data/{label}").mkdir(parents=True)
        sound = quantise_to_range(-30_000, 30_000)[label == Y].ravel().astype(np.int16)
        wavfile.write(tmp_path / f"data/{label}/take.wav", 8000, sound)
    options = "--window", "20", "--neurons", "16", "-o", str(tmp_path / "model.npz")
    assert main(["train", str(tmp_path / "data"), *options]) == 0
    assert "16-bit two's complement counts" in capsys.readouterr().err
    assert intesn.load_model(tmp_path / "model.npz").encoder.input_bits == 16


def test_a_model_trained_in_volts_takes_the_converters_counts_exactly(tmp_path):
    sensor = Counts(scale=4096 / 3.3, zero=2000, bits=12)
    intesn.save_model(train_network(WAVES, counts=sensor), tmp_path / "model.npz")
    network = intesn.load_model(tmp_path / "model.npz")
    port, counts = create_deployment(network), np.arange(4096)[:, None]
    assert port.is_bit_mapping and port.counts.unsigned
    volts = (counts - 2000) * 3.3 / 4096
    np.testing.assert_array_equal(port.to_samples(counts), network.to_samples(volts))


def test_a_refit_takes_the_same_counts_and_rejects_others(tmp_path):
    np.savez(tmp_path / "data.npz", X=WAVES, y=Y)
    train = "train", str(tmp_path / "data.npz"), "--input-bits", "12", "--input-zero", "2000"
    first, second = ("-o", str(tmp_path / "a.npz")), ("-o", str(tmp_path / "b.npz"))
    assert main([*train, *first, "--input-scale", "900", "--neurons", "16"]) == 0
    assert main([*train, *second, "--input-scale", "900", "--from", first[1]]) == 0
    assert main([*train, *second, "--input-scale", "800", "--from", first[1]]) != 0


def test_a_scale_given_later_is_accurate_to_within_one_sample():
    network, counts = train_network(WAVES), np.arange(-32768, 32768)[:, None]
    error = create_deployment(network, Counts(1000.0, -7)).to_samples(counts) - network.to_samples(
        (counts + 7) / 1000
    )
    assert abs(error).max() <= 1 and (error != 0).mean() < 0.05


def test_a_scale_that_is_a_power_of_two_is_exact():
    network, counts = (
        train_network(quantise_to_range(-20_000, 20_000)),
        np.arange(-(2**23), 2**23, 64)[:, None],
    )
    port = create_deployment(network, Counts(256, bits=24))
    np.testing.assert_array_equal(port.to_samples(counts), network.to_samples(counts / 256))


def test_an_unsigned_port_on_a_signed_model_is_offset_binary():
    port = create_deployment(
        train_network(quantise_to_range(-20_000, 20_000)), Counts(unsigned=True)
    )
    assert port.to_samples(np.array([[0], [32768]])).ravel().tolist() == [-32768, 0]


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        (Counts(4096, bits=12), "outside|cannot hold"),
        (Counts(1000, 0, unsigned=True), "outside|cannot hold"),
        (Counts(1 / 4096), "under 8 counts"),
        (Counts([1000, 2000]), "2 values for 1 channels"),
    ],
)
def test_a_format_that_does_not_fit_the_data_is_rejected(counts, message):
    with pytest.raises(InputError, match=message):
        train_network(WAVES, counts=counts)
    with pytest.raises(InputError, match=message):
        create_deployment(train_network(WAVES), counts)


def test_a_width_without_a_scale_is_rejected_for_float_data():
    with pytest.raises(InputError, match=r"set counts\.scale"):
        create_deployment(train_network(WAVES), Counts(bits=16))


@pytest.mark.parametrize("hold", [1, 2, 4])
def test_a_label_changes_only_when_enough_results_agree(hold):
    labels = np.random.default_rng(0).choice(list("aab"), 300).tolist()
    expected = []
    for label, run in groupby(labels):
        for run_length, _ in enumerate(run, 1):
            expected.append(label if run_length >= hold or not expected else expected[-1])
    assert intesn.hold_labels(labels, hold).tolist() == expected


def test_predict_holds_within_each_recording(tmp_path, capsys):
    options = "--window", "40", "--neurons", "16", "-o", str(tmp_path / "model.npz")
    rows = np.c_[WAVES[Y.argsort()].ravel(), np.sort(Y).repeat(40)]
    np.savetxt(tmp_path / "train.csv", rows, "%g", ",", header="x,label", comments="")
    assert main(["train", str(tmp_path / "train.csv"), *options]) == 0
    rows = np.c_[np.repeat([0, 1], [200, 80]), WAVES[[0, 1, 2, 3, 5, 4, 6]].ravel()]
    np.savetxt(tmp_path / "log.csv", rows, "%g", ",", header="run,x", comments="")
    files = str(tmp_path / "model.npz"), str(tmp_path / "log.csv"), "--case", "run"
    for hold, labels in ("1", "0101100"), ("2", "0000100"):
        capsys.readouterr()
        assert main(["predict", *files, "--hold", hold]) == 0
        assert capsys.readouterr().out.split() == list(labels)
