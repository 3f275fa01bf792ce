"""Predictions do not depend on the batch size."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from intesn import IntESNForecaster, IntESNRegressor, save_model
from intesn.cli import main
from intesn.inference import predictor

RNG = np.random.default_rng(0)
SERIES = [RNG.normal(size=length) for length in (5, 40, 16, 3, 33, 32)]


def use_small_batches(monkeypatch):
    monkeypatch.setattr(predictor, "BATCH_STEPS", 16)
    monkeypatch.setattr(predictor, "POOLED_MODEL_BATCH_STEPS", 16)


@pytest.mark.parametrize("target", ["series", "step"])
def test_batched_regression_equals_unbatched_regression(
    monkeypatch, write, tmp_path, capsys, target
):
    y = SERIES if target == "step" else [series.mean() for series in SERIES]
    model = IntESNRegressor(neurons=16, target=target).fit(SERIES, y)
    unbatched = model.predict(SERIES)
    use_small_batches(monkeypatch)
    calls = []
    batched = model.predict(SERIES, progress=lambda *call: calls.append(call))
    for actual, expected in zip(batched, unbatched, strict=True):
        assert_array_equal(actual, expected)
    assert calls == [(done, 129) for done in (21, 37, 61, 80, 96, 113, 129)]

    save_model(model.network_, tmp_path / "model.npz")
    rows = [f"{case},{value}" for case, series in enumerate(SERIES) for value in series]
    assert main(["predict", str(tmp_path / "model.npz"), str(write(["case,v", *rows]))]) == 0
    printed = np.loadtxt(capsys.readouterr().out.splitlines())
    assert printed == pytest.approx(np.hstack(unbatched), rel=1e-9)


def test_closed_loop_forecasts_and_streams_keep_state_between_batches(monkeypatch):
    wave = np.sin(np.arange(300) / 4)
    model = IntESNForecaster(neurons=32).fit(wave)
    closed_loop, one_step = model.forecast(wave, 50), model.predict(wave)
    use_small_batches(monkeypatch)
    assert_array_equal(model.forecast(wave, 50), closed_loop)
    stream = model.stream()
    assert_array_equal(np.hstack([stream.feed(wave[:150]), stream.feed(wave[150:])]), one_step)
