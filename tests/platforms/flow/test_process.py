import os
import signal
import subprocess
import sys

import pytest

from intesn.errors import BuildError, InputError
from intesn.platforms.boards import find_board
from intesn.platforms.flow.background import run_in_background
from intesn.platforms.flow.process import Tool

PYTHON = Tool("router", (sys.executable, "-c"))
SPAWN_CHILD = """
import os, pathlib, subprocess, time
child = subprocess.Popen(["sleep", "600"])
pathlib.Path("partial").write_text(f"{os.getpid()} {child.pid}")
os.rename("partial", "pids")
time.sleep(600)
"""


def test_a_tool_runs_beside_its_log_and_gets_its_arguments_verbatim(tmp_path):
    source = "import os, sys; print(os.listdir(), sys.argv[1])"
    output = PYTHON.run([source, "$HOME; 'a b'"], tmp_path / "router.log")
    assert output == (tmp_path / "router.log").read_text() == "['router.log'] $HOME; 'a b'\n"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import os; os.kill(os.getpid(), 9)", "router was killed by signal 9.*memory"),
        ("raise SystemExit(137)", "router was killed by signal 9"),
        ("print('ERROR: no room\\nbye'); raise SystemExit(255)", r"router failed.*ERROR: no room"),
        ("raise SystemExit(1)", "router failed with status 1"),
    ],
)
def test_a_failure_names_the_tool_and_its_log(tmp_path, source, message):
    with pytest.raises(BuildError, match=message) as failure:
        PYTHON.run([source], tmp_path / "router.log")
    assert str(tmp_path / "router.log") in str(failure.value)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_tool_outlives_its_caller(tmp_path, signal_number, wait_until, has_exited):
    caller = f"""
import pathlib, signal, sys
from intesn.platforms.flow.process import Tool
signal.signal(signal.SIGINT, signal.default_int_handler)
Tool("router", (sys.executable, "-c")).run([{SPAWN_CHILD!r}], pathlib.Path(sys.argv[1], "log"))
"""
    with subprocess.Popen([sys.executable, "-c", caller, tmp_path]) as process:
        wait_until((tmp_path / "pids").exists)
        pids = (tmp_path / "pids").read_text().split()
        assert not any(map(has_exited, pids))
        process.send_signal(signal_number)
    wait_until(lambda: all(map(has_exited, pids)))


def test_a_background_call_returns_its_value_or_raises_its_error(tmp_path):
    with run_in_background("the check", tmp_path / "a.log", os.getpid) as call:
        assert call.wait_for_result() not in (None, os.getpid())
    with run_in_background("the check", tmp_path / "b.log", int, "x") as call:
        with pytest.raises(BuildError, match=r"the check failed.*ValueError.*b\.log"):
            call.wait_for_result()


def test_a_failed_background_call_stops_the_tool_that_runs_concurrently(tmp_path):
    with run_in_background("the check", tmp_path / "check.log", find_board, "basys") as call:
        with pytest.raises(InputError, match="no board named 'basys'"):
            PYTHON.run(
                ["import time; time.sleep(600)"], tmp_path / "router.log", call.raise_if_failed
            )
