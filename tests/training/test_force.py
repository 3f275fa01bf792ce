import numpy as np
import pytest
from sklearn.linear_model import Ridge

from intesn.errors import InputError
from intesn.network import Encoder, Piece, Reference, Tap
from intesn.training.codes import linear_code
from intesn.training.force import RecursiveLeastSquares, train_force


def make_encoder(channels=1):
    taps = tuple(Tap(channel=channel, offset=-50) for channel in range(channels))
    code = linear_code(400, 101, taps=channels)
    return Encoder(channels=channels, input_bits=8, levels=101, taps=taps, code=code)


def generate_waves(steps, channels=1):
    return np.rint(50 * np.sin(np.arange(steps)[:, None] / 4 + np.arange(channels))).astype(int)


@pytest.mark.parametrize("row_count", [1, 5, 60])
def test_recursive_least_squares_matches_sklearn_ridge(row_count):
    rng = np.random.default_rng(0)
    features = rng.integers(-100, 128, (row_count + 1, 12), np.int8)
    targets = rng.normal(30, 5, (row_count, 2))
    learner = RecursiveLeastSquares(12, 2, ridge=3.0)
    for x, y in zip(features[:-1], targets, strict=True):
        learner.add_row(x, y)
    batch = Ridge(alpha=3.0).fit(features[:-1].astype(float), targets)
    np.testing.assert_allclose(learner.weights, batch.coef_, atol=1e-8)
    np.testing.assert_allclose(learner.predict(features[-1]), batch.predict(features[-1:])[0])


@pytest.mark.parametrize("channels", [1, 2])
def test_force_generator_continues_sine_in_closed_loop(channels):
    y_true = generate_waves(1600, channels)
    network = train_force(make_encoder(channels), 3, y_true[:1500])
    closed_loop = np.arange(1600) >= 1500
    scores = Reference(network).feed(Piece(y_true * ~closed_loop[:, None], closed_loop)).scores
    error = network.to_values(scores[1499:-1]) - y_true[1500:]
    assert np.sqrt(np.mean(error**2)) < 0.15 * y_true.std()
    assert network.notes["tracking_nrmse"] < 0.15


def test_training_feeds_back_corrected_output_instead_of_target():
    samples = np.random.default_rng(0).integers(-50, 51, (40, 1))
    items = make_encoder().code.table[0].astype(int)
    state, states, feedback = np.zeros(400), [], samples[0, 0]
    for t in range(1, len(samples)):
        state = np.clip(np.roll(state, 1) + items[np.clip(feedback + 50, 0, 100)], -3, 3)
        states.append(state)
        readout = Ridge(alpha=500).fit(states, samples[1 : t + 1, 0])
        feedback = int(np.floor(readout.predict([state])[0] + 0.5))
    network = train_force(make_encoder(), 3, samples, warmup=0, ridge=500)
    weights = network.readout.weights[0] * network.outputs.scale
    np.testing.assert_allclose(weights, readout.coef_, atol=1e-3)


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (generate_waves(50), {}, "warmup=100 leaves none of the 50 samples"),
        (generate_waves(200), {"ridge": 0}, "ridge must be above 0"),
        (generate_waves(200), {"warmup": -1}, "warmup"),
        (generate_waves(200) / 2, {}, "must be integers"),
        (generate_waves(200) * 9, {}, "from -128 to 127"),
    ],
)
def test_invalid_training_input_raises(samples, options, message):
    with pytest.raises(InputError, match=message):
        train_force(make_encoder(), 3, samples, **options)
