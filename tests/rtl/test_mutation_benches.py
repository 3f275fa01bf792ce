"""The long checks under bench/ still apply to the source, and can fail."""

import random

import pytest

from bench import campaign, mutants
from bench.rtl_faults import FAULTS
from intesn.rtl.ring import reservoir


def test_every_planted_fault_still_applies_to_the_source():
    for fault in FAULTS:
        compile(mutants.apply_fault(fault, mutants.ROOT), fault.file, "exec")
        file, _, name = fault.test.partition("::")
        assert f"def {name.partition('[')[0]}" in (mutants.ROOT / file).read_text()


@pytest.mark.parametrize("shifts", [True, False])
def test_the_campaign_detects_a_reservoir_that_does_not_wrap(shifts, monkeypatch):
    if not shifts:
        monkeypatch.setattr(reservoir.Reservoir, "_shift_row", lambda self, m, old, slot: old)
    rng = random.Random(0)
    settings = campaign.sample_settings(rng) | {"neurons": 6, "lanes": 3, "baked": False}
    step_count, mismatches = campaign.run_configuration(
        rng, 0, **settings | {"max_length": 9, "code": "bipolar"}
    )
    assert step_count >= 12
    assert (mismatches == 0) == shifts
