import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from intesn.errors import InputError
from intesn.network import Encoder, Piece, Pooling, Reference, Tap
from intesn.network.reservoir import Reservoir
from intesn.training import codes, fit_network


def compute_similarity(code):
    """Return the normalised dot product of each level's vector with the lowest level's."""
    table = code.table[0].astype(float)
    return table @ table[0] / table.shape[1]


def make_encoder(code, levels):
    return Encoder(channels=1, input_bits=8, levels=levels, taps=(Tap(),), code=code)


def compute_increments(code, levels):
    encoder = make_encoder(code, levels)
    return np.vstack(
        [Reservoir(encoder, 99).compute_states(np.array([[level]])) for level in range(levels)]
    )


def test_bipolar_vectors_are_uncorrelated_and_can_be_balanced():
    assert np.abs(compute_similarity(codes.bipolar_code(4000, 9))[1:]).max() < 0.06
    assert not codes.bipolar_code(100, 8, balanced=True).table.sum(axis=1).any()


def test_linear_code_similarity_falls_linearly():
    np.testing.assert_allclose(
        compute_similarity(codes.linear_code(400, 11)), np.linspace(1, 0, 11)
    )


def test_scatter_code_similarity_falls_exponentially():
    code = codes.scatter_code(20000, 20, flip=0.05)
    np.testing.assert_allclose(compute_similarity(code), 0.9 ** np.arange(20), atol=0.03)


def test_punctured_code_density_equals_level():
    table = codes.punctured_code(400, 5, taps=2).table.astype(float)
    np.testing.assert_allclose((table * table[:, -1:]).mean(axis=2), [np.linspace(0, 1, 5)] * 2)


def test_thermometer_flips_each_neuron_once_and_equally_many_per_level():
    vectors = compute_increments(codes.thermometer_code(90, 10), 10)
    assert set(np.unique(vectors)) == {-1, 1}
    flips = np.diff(vectors, axis=0) != 0
    assert (flips.sum(axis=0) == 1).all()
    assert (flips.sum(axis=1) == 10).all()


def test_ramp_spans_its_amplitude_in_the_specified_levels():
    code = codes.ramp_code(50, 64, amplitude=4, shift=2)
    rising = compute_increments(code, 64) * code.sign
    full_ramps = rising[:, (rising[0] == -4) & (rising[-1] == 4)]
    assert full_ramps.size
    assert (np.diff(rising, axis=0) >= 0).all()
    assert ((np.abs(full_ramps) < 4).sum(axis=0) == 14).all()


@given(st.integers(-(10**6), 10**6), st.integers(16, 10**7), st.integers(16, 4096))
def test_spanning_tap_covers_range_with_two_bit_gain(low, span, levels):
    tap = codes.spanning_tap(low, low + span, levels)
    first, last = (
        (value - tap.offset) * tap.gain >> tap.shift for value in (low + 1, low + span - 1)
    )
    assert 0 <= first <= last < levels
    assert last - first >= 0.6 * levels
    assert tap.gain.bit_count() <= 2


def test_fit_network_solves_sequence_recall():
    train, test = np.random.default_rng(0).integers(27, size=(2, 2000, 1))
    encoder = make_encoder(codes.bipolar_code(300, 27), 27)
    delayed = np.hstack([train, np.roll(train, 4)])
    network = fit_network(
        encoder, 3, "state", [train], [delayed], task="recall", classes=27, warmup=9
    )
    winners = Reference(network).feed(Piece(test)).winners
    assert np.mean(winners == np.hstack([test, np.roll(test, 4)])) > 0.98


@pytest.mark.parametrize("features", ["last", Pooling.from_threshold(1, 100)])
def test_fit_network_classifies_series_by_last_state_or_counts(features):
    labels = np.arange(60) % 2
    series = np.random.default_rng(0).integers(3, size=(60, 12, 1)) + 5 * labels[:, None, None]
    encoder = make_encoder(codes.linear_code(100, 8), 8)
    network = fit_network(
        encoder, 3, features, series[:40], labels[:40], task="classify", classes=2
    )
    results = Reference(network).run(map(Piece, series[40:]))
    assert [result.winners[0, 0] for result in results] == list(labels[40:])
    with pytest.raises(InputError, match="numbered from 0 to 1"):
        fit_network(encoder, 3, features, series, labels + 1, task="classify", classes=2)


@pytest.mark.parametrize(
    ("targets", "message"), [([], "1 series have 0 targets"), ([[1, np.nan, 3]], "NaN")]
)
def test_invalid_targets_raise(targets, message):
    encoder = make_encoder(codes.linear_code(10, 8), 8)
    with pytest.raises(InputError, match=message):
        fit_network(encoder, 3, "state", [[[1], [2], [3]]], targets, task="regress")
