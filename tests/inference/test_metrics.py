"""Precision against scikit-learn's, and the report of each group."""

import numpy as np
import pytest
from sklearn.metrics import precision_score

from intesn.inference.metrics import compute_alarm_metrics, compute_class_metrics, format_details
from intesn.inference.predictions import Predictions

CLASSES = np.array(["a", "b", "c", "never predicted"])


def test_each_class_has_the_precision_that_scikit_learn_gives():
    rng = np.random.default_rng(0)
    y_true, y_pred = rng.choice(CLASSES, (90, 1)), rng.choice(CLASSES[:3], (90, 1))
    metrics = compute_class_metrics(y_pred, y_true.astype(object), CLASSES)
    expected = precision_score(y_true, y_pred, labels=CLASSES[:3], average=None)
    assert metrics["precision"] == pytest.approx(dict(zip(CLASSES, [*expected, None], strict=True)))
    assert f"precision: 'a' {expected[0]:.1%}, 'b'" in format_details(metrics)


def test_a_detector_has_a_precision_for_each_verdict():
    anomalous, alarms = np.arange(10) < 4, np.arange(10) % 2 == 0
    rows = Predictions(
        recordings=np.arange(10),
        steps=None,
        values=alarms[:, None] * 2.0,
        flagged=alarms,
        anomalous=anomalous,
        y_true=np.where(anomalous, "fault", "ok"),
    )
    assert compute_alarm_metrics(rows, 0.01)["precision"] == {"alarm": 0.4, "normal": 0.6}


def test_the_worst_group_is_listed_first_however_many_there_are():
    y_true = np.resize(CLASSES[:2], (10, 1))
    correct, wrong = (compute_class_metrics(y, y_true, CLASSES) for y in (y_true, y_true[::-1]))
    groups = {f"user{index}": wrong if index == 17 else correct for index in range(20)}
    lines = format_details(correct | {"scores_by_group": groups}).splitlines()
    assert lines[-13] == "  group 'user17': accuracy 0.0% on 10 cases"
    assert lines[-1] == "  and 8 better groups"
