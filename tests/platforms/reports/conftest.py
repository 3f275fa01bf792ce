import shutil
from pathlib import Path

import pytest

from intesn.platforms.reports import (
    CriticalPath,
    ModelSummary,
    Placement,
    Report,
    Resources,
    Throughput,
    Timing,
    Usage,
)


@pytest.fixture
def vivado_run(tmp_path):
    """A writable copy of four small synthetic reports in Vivado's layout."""
    return shutil.copytree(Path(__file__).with_name("run"), tmp_path / "impl_1")


@pytest.fixture
def benchmark():
    """A synthetic report of the paper's benchmark, before its power is estimated."""
    return Report(
        board="zedboard",
        part="xc7z020clg484-1",
        toolchain="open",
        stage="routed",
        processor=True,
        tools={"yosys": "0.71"},
        model=ModelSummary(
            task="recall",
            neurons=300,
            kappa=3,
            channels=1,
            levels=27,
            outputs=27,
            heads=1,
            weight_bits=2,
            lanes=12,
            delays=(8,),
            accuracy=0.965,
        ),
        resources=Resources(
            lut=3990,
            ff=4256,
            bram36=10.5,
            dsp=0,
            available=Usage(lut=53_200, ff=106_400, bram36=140, dsp=220),
            modules={"readout": Usage(lut=3000, ff=3500), "bus": Usage(lut=990, ff=756)},
        ),
        timing=Timing(
            clock_mhz=200,
            fmax_mhz=210,
            wns_ns=0.238,
            met=True,
            critical_path=CriticalPath(source="a", destination="b", delay_ns=4.762),
        ),
        throughput=Throughput(cycles_per_step=25, latency_cycles=40),
        placement=Placement.from_cells(
            [("readout", 2, 0), ("bus", 3, 0), ("readout", 3, 0), ("readout", 3, 0), ("bus", 0, 2)],
            width=6,
            height=4,
        ),
    )
