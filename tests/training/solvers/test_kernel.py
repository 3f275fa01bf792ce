import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, PredefinedSplit, cross_val_predict

from intesn.training.solvers.kernel import KernelRidge, compute_linear_kernel


@pytest.mark.parametrize("folds", [None, np.arange(30) % 4])
def test_closed_form_cross_validation_matches_refitting(folds):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 50)), rng.normal(3, size=(30, 2))
    splitter = LeaveOneOut() if folds is None else PredefinedSplit(folds)
    expected = cross_val_predict(Ridge(alpha=5), X, y, cv=splitter)
    model = KernelRidge(compute_linear_kernel(X), alpha=5, bias_variance=1e7)
    np.testing.assert_allclose(model.predict_held_out(y, folds), expected, atol=1e-5)
