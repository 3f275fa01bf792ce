"""The parameters that the classifier, the regressor and the forecaster share."""

import numpy as np
import pytest

from intesn import IntESNClassifier, IntESNForecaster, IntESNRegressor, load_model
from intesn.errors import InputError
from intesn.hardware.design import Design

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.parametrize("estimator", [IntESNClassifier, IntESNRegressor, IntESNForecaster]),
]
X = np.random.default_rng(0).normal(size=(20, 30, 1))
y = np.arange(20) % 2


def get_identity_and_weights(network):
    design = Design(network, network.neurons)
    return design.identity, design.weight_image()[1].tolist()


@pytest.mark.parametrize("name", ["neurons", "kappa", "weight_bits", "input_bits"])
@pytest.mark.parametrize("value", [0, 2.5, "many", 1 << 40])
def test_the_error_for_an_invalid_parameter_names_it(estimator, name, value):
    with pytest.raises(InputError, match=name):
        estimator(**{name: value}).fit(X, y)


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_numpy_numbers_from_a_grid_give_the_same_model_file(estimator, dtype, tmp_path):
    params = {"neurons": 100, "kappa": 9, "weight_bits": 12, "input_bits": 16, "ridge": 2}
    estimator(**{name: dtype(value) for name, value in params.items()}).fit(X, y).save(
        tmp_path / "m"
    )
    assert get_identity_and_weights(load_model(tmp_path / "m")) == get_identity_and_weights(
        estimator(**params).fit(X, y).network_
    )


def test_a_batch_retried_after_an_invalid_ridge_is_accumulated_once(estimator):
    retried, reference = (estimator(neurons=20).fit(X[:10], y[:10]) for _ in range(2))
    with pytest.raises(InputError, match="ridge must be"):
        retried.set_params(ridge=-1).partial_fit(X[10:], y[10:])
    for model in retried, reference:
        model.set_params(ridge=1).partial_fit(X[10:], y[10:])
    assert get_identity_and_weights(retried.network_) == get_identity_and_weights(
        reference.network_
    )
