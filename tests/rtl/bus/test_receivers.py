"""The receivers meet their sensors' data sheets at the limits of each board's clock."""

from dataclasses import replace

import numpy as np
import pytest

from intesn.data.layout import UNKNOWN_UNIT
from intesn.errors import InputError
from intesn.hardware.deployment import Deployment
from intesn.hardware.design import Design
from intesn.hardware.sensor_plan import (
    SENSORS,
    SensorPlan,
    check_sample_rate,
    resolve_sample_rate,
    resolve_sensor_counts,
)
from intesn.network import Counts, Inputs, Outputs
from intesn.network.units import TrainingFile
from intesn.rtl.bus import receivers
from intesn.sim.examples import random_network
from tests.rtl.bus.designs import require_program
from tests.rtl.bus.test_cocotb import run_scenarios


@require_program("iverilog")
@pytest.mark.parametrize(
    ("interface", "clock_hz", "rate", "channels"),
    [
        ("spi", 12_000_000, 352_941, 1),
        ("spi", 100_000_000, 588_235, 2),
        ("i2s", 12_000_000, 46_000, 1),
        ("i2s", 18_750_000, 48_828, 2),
    ],
)
def test_a_receiver_reads_its_sensor(interface, clock_hz, rate, channels, tmp_path, monkeypatch):
    monkeypatch.setattr(receivers, "I2S_START_FRAMES", 2)
    design, sensor = Design(random_network(channels=channels), 1), SENSORS[interface]
    deployment = Deployment(design, Counts(1, 0, sensor.bits, sensor.unsigned))
    receiver = receivers.RECEIVERS[interface](SensorPlan(deployment, interface, rate, clock_hz))
    settings = f"{clock_hz} {rate} {channels}"
    run_scenarios(receiver, "sensor_scenarios", settings, tmp_path, monkeypatch, f"{interface}_")


@pytest.mark.parametrize(
    ("interface", "rate", "clock_hz", "message"),
    [
        ("i2s", 48_000, 12_000_000, "too fast.*sample_rate=46875"),
        ("i2s", 50, 25_000_000, "runs at 7,813 to 50,000"),
        ("i2s", 96_000, 100_000_000, "runs at"),
        ("spi", 352_942, 12_000_000, "maximum is 352,941"),
    ],
)
def test_a_rate_outside_the_sensor_range_is_rejected(interface, rate, clock_hz, message):
    with pytest.raises(InputError, match=message):
        check_sample_rate(interface, rate, clock_hz)


def test_the_sample_rate_must_match_the_training_data():
    def resolve_rate(time_step, requested=None):
        return resolve_sample_rate(random_network(time_step=time_step), requested)

    assert (resolve_rate(1 / 8000), resolve_rate(1 / 48_000, 46_875)) == (8000, 46_875)
    assert (resolve_rate(None, "12k"), resolve_rate(20, 50)) == (12_000, 50)
    for time_step, requested in (None, None), (20, None), (1 / 8000, "16k"):
        with pytest.raises(InputError, match=r"sample_rate|would be wrong"):
            resolve_rate(time_step, requested)


def test_a_time_column_without_a_unit_needs_a_sample_rate():
    def make_network(time_step, unit):
        network = random_network(time_step=time_step)
        return replace(network, file=TrainingFile(options={"time_unit": unit}))

    with pytest.raises(InputError, match=r"sample_rate=2\.0 if it is in s, or sample_rate=2000"):
        resolve_sample_rate(make_network(0.5, UNKNOWN_UNIT), None)
    assert resolve_sample_rate(make_network(0.5, UNKNOWN_UNIT), 2000) == 2000
    assert resolve_sample_rate(make_network(2, "s"), None) == 0.5


@pytest.mark.parametrize(
    ("labels", "lines"),
    [
        (["a" * 23 + "12", "a" * 23 + "2", "b"], ["a" * 23 + "1", "a" * 23 + "2", "b"]),
        (["a" * 24 + "1", "a" * 24 + "2", "b"], ["0 " + "a" * 24, "1 " + "a" * 24, "2 b"]),
    ],
)
def test_truncated_labels_stay_distinct_on_the_uart(labels, lines):
    outputs = Outputs(scale=np.ones(3), offset=np.zeros(3), labels=labels)
    network = replace(random_network(), outputs=outputs)
    plan = SensorPlan(Deployment(Design(network, 1)), "spi", 1000, 12_000_000)
    assert plan.lines == [f"{line}\r\n".encode() for line in lines]


def make_network_with_range(low, high, gain=1.0):
    ones = np.ones(1)
    inputs = Inputs(
        offset=0 * ones,
        gain=gain * ones,
        centre=ones,
        half_range=ones,
        robust_range=[[low], [high]],
    )
    return replace(random_network(input_bits=16), inputs=inputs)


@pytest.mark.parametrize(
    ("network", "interface", "requested", "counts", "samples"),
    [
        (make_network_with_range(-9000, 9000), "i2s", None, [-(2**23), 256], [-32768, 1]),
        (make_network_with_range(-9000, 9000), "spi", None, [0, 2048, 2049], [-32768, 0, 16]),
        (make_network_with_range(-9000, 9000), "spi", Counts(zero=2000), [2001], [16]),
        (make_network_with_range(-9000, 9000), "i2s", Counts(16), [160, 2**22], [10, 32767]),
        (make_network_with_range(900, 3000), "spi", None, [0, 4095], [0, 4095]),
        (
            make_network_with_range(-1.0, 1.0, gain=3000.0),
            "spi",
            Counts(1000),
            [2048, 3048],
            [0, 3000],
        ),
    ],
)
def test_a_sensors_counts_become_the_models_samples(network, interface, requested, counts, samples):
    deployment = Deployment(
        Design(network, 1), resolve_sensor_counts(network, interface, requested)
    )
    assert deployment.to_samples(np.array(counts)[:, None]).ravel().tolist() == samples


@pytest.mark.parametrize(
    "network", [make_network_with_range(-1.0, 1.0, gain=3000.0), make_network_with_range(900, 9000)]
)
def test_no_scale_is_guessed_for_other_data(network):
    with pytest.raises(InputError, match=r"counts\.scale"):
        resolve_sensor_counts(network, "spi", None)
