"""Small designs that differ in how their steps and results fill words."""

import shutil

import numpy as np
import pytest

from intesn.hardware.design import Design
from intesn.network import Reference
from intesn.sim.examples import random_network

CLOCK_HZ = 200e6
DESIGNS = {
    # One word per cycle in each direction.
    "unrolled": Design(random_network(neurons=4), lanes=4, baked=True),
    "recall": Design(random_network(1, neurons=9, outputs=4, heads=2), lanes=3),
    # A step has 3 words, and a result has 19.
    "wide": Design(
        random_network(2, neurons=4, channels=13, code="ramp", features="pooled", outputs=26),
        lanes=1,
    ),
    "generator": Design(
        random_network(3, neurons=4, heads=0, outputs=2, bias_bits=20, feedback_shift=15), lanes=2
    ),
    "windows": Design(random_network(4, neurons=4, features="pooled", window=5, hop=2), lanes=2),
}


def require_program(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def assert_equal_model(design, pieces, results):
    expected = Reference(design.network).run(pieces)
    assert len(results) == len(expected)
    for actual, expected_result in zip(results, expected, strict=True):
        np.testing.assert_array_equal(actual.winners, expected_result.winners)
        if design.sends_scores:
            np.testing.assert_array_equal(actual.scores, expected_result.scores)
        else:
            assert actual.scores is None
