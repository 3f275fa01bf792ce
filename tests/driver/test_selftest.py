"""``intesn selftest`` on a simulated board."""

import json
from dataclasses import replace

import pytest
import serial

from intesn.cli import main
from intesn.driver import BoardBackend, selftest
from intesn.network import save_model
from intesn.rtl.bus import UartSystem, ZynqSystem
from intesn.sim.amaranth_pins import AmaranthPins
from intesn.sim.processor import run_self_test
from intesn.sim.serial_port import SerialPort
from tests.rtl.bus.designs import CLOCK_HZ, DESIGNS


def write_build(directory, design, **report):
    save_model(design.network, directory / "model.npz")
    report |= {"board": "icebreaker", "part": "iCE40UP5K-SG48", "toolchain": "open"}
    (directory / "report.json").write_text(json.dumps(report))
    return str(directory)


def test_a_uart_board_passes_and_the_report_describes_it(tmp_path, monkeypatch, capsys):
    design = DESIGNS["unrolled"]
    port = SerialPort(AmaranthPins(UartSystem(design, 4e6)), 4e6)
    port.close = lambda: None
    monkeypatch.setattr(serial, "Serial", lambda *_, **__: port)
    options = "--port", "COM7", "--steps", "5", "--timeout", "60"

    assert main(["selftest", write_build(tmp_path, design), *options]) == 0

    report = capsys.readouterr().out
    assert "build: icebreaker, iCE40UP5K-SG48" in report and f"0x{design.identity:016X}" in report
    assert "link: UART" in report
    assert report.endswith("5 random steps in 1 series equal the model\nPASS\n")


@pytest.mark.parametrize("faulty_method", [None, "run", "run_windows"])
def test_each_wrong_result_fails_the_test(faulty_method, tmp_path, monkeypatch, capsys):
    design = DESIGNS["windows"]
    board = run_self_test(AmaranthPins(ZynqSystem(design, CLOCK_HZ)), design, weight_sample=0)
    monkeypatch.setattr(selftest, "open_board", lambda *_, **__: board)

    def run_with_wrong_scores(inputs):
        results = getattr(BoardBackend, faulty_method)(board, inputs)
        if faulty_method == "run":
            return [replace(result, scores=result.scores + 1) for result in results]
        return replace(results, scores=results.scores + 1)

    if faulty_method:
        monkeypatch.setattr(board, faulty_method, run_with_wrong_scores)
    code = main(["selftest", write_build(tmp_path, design), "--steps", "8"])
    lines = capsys.readouterr().out.splitlines()
    passed_checks = sum(line.startswith("ok: ") for line in lines)
    expected = {None: (0, 3, "PASS"), "run": (1, 1, "FAIL"), "run_windows": (1, 2, "FAIL")}
    assert (code, passed_checks, lines[-1]) == expected[faulty_method]


def test_a_directory_that_cannot_be_tested_is_rejected(tmp_path, capsys):
    def read_error():
        assert main(["selftest", str(tmp_path), "--port", str(tmp_path / "no-port")]) == 1
        return capsys.readouterr().err

    assert "not the directory of an intesn build" in read_error()
    write_build(tmp_path, DESIGNS["windows"], sensor={"interface": "spi"})
    assert "no bus to test" in read_error()
    (tmp_path / "report.json").write_text("{")
    assert "report.json is damaged" in read_error()
