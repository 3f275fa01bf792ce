import gc
from dataclasses import replace

import numpy as np
import pytest

from bench.paper import recall
from bench.paper.fixed_esn.check import check_fixed_esn
from bench.paper.fixed_esn.circuit import FixedEsnCore
from bench.paper.fixed_esn.model import UNIT, FixedEsn, train_fixed_esn
from intesn.errors import InputError, MismatchError
from intesn.hardware.design import Design
from intesn.sim.amaranth_engine import AmaranthEngine
from intesn.sim.examples import random_network

SERIES = [np.array([0, 4, 2, 1]), np.array([3]), np.array([4, 4, 0])]


def make_random_esn(neurons):
    """Draw full-scale weights and states, so that the sums saturate at both ends of the table."""
    rng = np.random.default_rng(neurons)
    return FixedEsn(
        recurrent=rng.integers(-32, 32, (neurons, neurons)),
        inputs=rng.integers(-32, 32, (neurons, 5)),
        readout=rng.integers(-32, 32, (5, neurons)),
        bias=rng.integers(-32, 32, 5),
        tanh=rng.integers(-UNIT, UNIT + 1, 1024),
        shift=3,
    )


def create_engine(esn, lanes=6):
    ports = Design(random_network(outputs=esn.token_count), 1)
    return AmaranthEngine(FixedEsnCore(esn, ports, lanes=lanes))


@pytest.mark.parametrize(("neurons", "passes"), [(19, 5), (24, 5), (31, 7)])
def test_the_circuit_equals_its_model_and_never_idles(neurons, passes):
    esn = make_random_esn(neurons)
    measured = check_fixed_esn(esn, create_engine(esn), SERIES)
    assert measured.cycles_per_step == passes * (neurons + 1)


def test_stalls_longer_than_a_step_lose_nothing():
    esn = make_random_esn(19)
    check_fixed_esn(esn, create_engine(esn), SERIES, stalls=0.995)


def test_the_largest_sums_fit_and_a_tie_goes_to_the_lowest_token():
    esn = make_random_esn(19)
    minimum_weights = {
        name: 0 * getattr(esn, name) - 32 for name in ("recurrent", "readout", "bias")
    }
    extreme = replace(esn, tanh=np.where(np.arange(1024) == 5, -UNIT, UNIT), **minimum_weights)
    check_fixed_esn(extreme, create_engine(extreme), SERIES[:1])


@pytest.mark.parametrize(("name", "message"), [("inputs", "states"), ("bias", "scores")])
def test_the_check_detects_a_wrong_weight(name, message):
    esn = make_random_esn(19)
    with pytest.raises(MismatchError, match=message):
        check_fixed_esn(
            replace(esn, **{name: getattr(esn, name) ^ 1}), create_engine(esn), SERIES[1:]
        )


@pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")
def test_too_few_neurons_for_the_pipeline_are_rejected():
    with pytest.raises(InputError, match="18 neurons are too few"):
        create_engine(make_random_esn(18))
    gc.collect()


def test_the_model_follows_the_float_esn_and_recalls_as_well():
    esn = train_fixed_esn(100, delay=3, step_count=2000, seed=1)
    tokens = np.random.default_rng(2).integers(27, size=3000)
    float_states = recall.create_float_reservoir("esn", 100, np.random.default_rng(1)).run(
        np.eye(27)[tokens]
    )
    states = esn.compute_states(tokens)
    assert np.std(states / UNIT - float_states) < 0.2 * float_states.std()
    accuracy = np.mean(esn.compute_scores(states).argmax(axis=1)[3:] == tokens[:-3])
    assert accuracy == pytest.approx(recall.measure_accuracy("esn", 100, seed=1)[3], abs=0.05)
