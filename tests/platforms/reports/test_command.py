import csv
import io
import json
import random
import re
import subprocess
import sys
from dataclasses import FrozenInstanceError, replace
from html.parser import HTMLParser

import pytest

from intesn import estimate_power, read_report
from intesn.cli import main
from intesn.errors import InputError
from intesn.hardware.design import Design
from intesn.platforms.reports import ModelSummary, Placement, Report, Usage, write_report
from intesn.sim.examples import random_network

UNSAFE_TEXT = '=cmd|"[bold]</title><script>alert(1)</script>'


@pytest.fixture
def build(benchmark, tmp_path):
    directory = tmp_path / "build"
    directory.mkdir()
    write_report(replace(benchmark, power=estimate_power(benchmark)), directory)
    return directory


@pytest.fixture
def report_output(capsys):
    def run_report(*arguments):
        assert main(["report", *map(str, arguments)]) == 0
        return capsys.readouterr().out

    return run_report


def get_cells(table, label):
    line = next(line for line in table.splitlines() if line.startswith(label))
    return re.split(" {2,}", line.strip())[1:]


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text.strip())

    def find_all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def test_a_report_round_trips_through_json_and_is_frozen(benchmark, build):
    report = read_report(build)
    assert report == replace(benchmark, power=estimate_power(benchmark))
    assert report == read_report(build / "report.json")
    assert (report.throughput.steps_per_s, report.throughput.latency_ns) == (8e6, 200)
    with pytest.raises(FrozenInstanceError):
        report.timing.met = False


def test_unknown_values_are_null_under_every_documented_key(report_output, tmp_path):
    write_report(Report(), tmp_path)
    printed = json.loads(report_output(tmp_path, "--json"))
    assert printed == json.loads((tmp_path / "report.json").read_text())
    for group, keys in {
        "resources": "lut ff bram36 dsp",
        "timing": "clock_mhz fmax_mhz wns_ns met",
        "throughput": "cycles_per_step steps_per_s latency_ns",
        "power": "total_w static_w dynamic_w ps_w energy_per_step_j source",
    }.items():
        assert {printed[group][key] for key in keys.split()} == {None}
    assert "LUTs" not in report_output(tmp_path)


def test_a_design_is_summarised_with_its_score():
    network = random_network(neurons=13, kappa=7, weight_bits=4, notes={"accuracy": 0.5})
    model = ModelSummary.from_design(Design(network, lanes=3))
    assert (model.neurons, model.kappa, model.weight_bits, model.lanes) == (13, 7, 4, 3)
    assert (model.accuracy, model.nrmse) == (0.5, None)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: "",
        lambda text: text[: len(text) // 2],
        lambda text: '{"name": "some other tool"}',
        lambda text: "[" * 100_000,
        lambda text: text.replace("3990", '"many"'),
        lambda text: text.replace("3990", "-1"),
        lambda text: text.replace("3990", "9" * 400),
    ],
)
def test_a_damaged_report_file_is_one_error_that_names_it(build, damage, capsys):
    file = build / "report.json"
    file.write_text(damage(file.read_text()))
    assert main(["report", str(build)]) == 1
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.startswith(f"error: {file} is damaged")


def test_fuzzed_report_files_give_a_result_or_an_error(build):
    rng, file = random.Random(0), build / "report.json"
    text = file.read_text()
    values = [match.span(1) for match in re.finditer(r": ([^,{\[\n]+)", text)]
    parsed_count = 0
    for start, end in rng.choices(values, k=150):
        replacement = rng.choice(["null", "0", "-1", "1e308", "1e-320", '""', "[]", "true"])
        file.write_text(text[:start] + replacement + text[end:])
        try:
            report = read_report(file)
        except InputError:
            continue
        parsed_count += 1
        if parsed_count % 8 == 0:
            write_report(report, build)
    assert 0 < parsed_count < 150


def test_the_benchmark_is_shown_beside_the_papers_results(report_output, build):
    table = report_output(build)
    assert get_cells(table, "LUTs") == ["3,990 (7.5%)", "4,671", "-"]
    assert get_cells(table, "Block RAM tiles") == ["10.5 (7.5%)", "12.5", "-"]
    assert get_cells(table, "Steps/s") == ["8 M", "675", "35 k"]
    assert get_cells(table, "Power source")[0] == "estimate"
    assert get_cells(table, "readout") == ["3,000", "3,500"]


def test_another_model_is_not_compared_with_the_paper(report_output, benchmark, tmp_path):
    write_report(replace(benchmark, model=replace(benchmark.model, task="classify")), tmp_path)
    assert "Paper" not in report_output(tmp_path)


def test_builds_of_both_flows_are_shown_side_by_side(report_output, build, vivado_run):
    assert get_cells(report_output(build, vivado_run), "Clock")[:2] == ["200 MHz", "125 MHz"]
    entries = json.loads(report_output(build, vivado_run, "--json"))
    assert [(entry["path"], entry["resources"]["lut"]) for entry in entries] == [
        (str(build), 3990),
        (str(vivado_run), 2660),
    ]
    rows = list(csv.DictReader(io.StringIO(report_output(build, vivado_run, "--csv"))))
    assert [(row["bram36"], row["steps_per_s"]) for row in rows] == [
        ("10.5", "8000000.0"),
        ("7.5", ""),
    ]


def test_many_builds_get_a_row_each(report_output, vivado_run):
    files = sorted(vivado_run.iterdir())
    assert get_cells(report_output(vivado_run, *files), str(files[0]))[0] == "2,660 (5.0%)"


def test_modules_are_shown_from_inside_a_wrapper(report_output, vivado_run):
    assert get_cells(report_output(vivado_run), "system/core") == ["2,259", "2,692", "7", "2"]


def test_our_estimate_can_replace_vivados(report_output, vivado_run):
    assert (
        json.loads(report_output(vivado_run, "--json", "--estimate"))["power"]["source"]
        == "estimate"
    )


def test_names_are_escaped_in_csv_terminal_and_html(report_output, benchmark, tmp_path):
    named = replace(
        benchmark,
        design=UNSAFE_TEXT,
        board="\x1b[2J",
        resources=replace(
            benchmark.resources, modules={UNSAFE_TEXT.replace("/", ""): Usage(lut=1)}
        ),
        timing=replace(benchmark.timing, wns_ns=-0.5),
        placement=Placement(legend={"a": UNSAFE_TEXT}, rows=("a",)),
    )
    write_report(named, tmp_path)
    [row] = csv.DictReader(io.StringIO(report_output(tmp_path, "--csv")))
    assert (row["design"], row["wns_ns"]) == (f"'{UNSAFE_TEXT}", "-0.5")
    table = report_output(tmp_path)
    assert "[bold]" in table
    assert "\x1b" not in table
    page = Page(tmp_path / "report.html")
    assert UNSAFE_TEXT in page.texts
    assert not page.find_all("script")


def test_the_page_draws_the_build_and_fetches_nothing(build):
    page = Page(build / "report.html")
    assert {"96.5%", "4,671", "3,990 of 53,200", "Power estimate"} <= set(page.texts)
    readout, bus = (float(rect["width"]) for rect in page.find_all("rect")[:2])
    assert (readout, bus) == pytest.approx((100 * 3000 / 53_200, 100 * 990 / 53_200), abs=1e-3)
    device_paths, close_up = ["M0 2h1v1h-1z", "M2 0h2v1h-2z"], ["M0 1h1v1h-1z", "M1 0h2v1h-2z"]
    assert [path["d"] for path in page.find_all("path")] == device_paths + close_up
    assert not any({"src", "href"} & set(attributes) for _, attributes in page.tags)


def test_a_page_is_written_on_request_and_never_over_a_report(report_output, vivado_run, tmp_path):
    report_output(vivado_run, "--html", tmp_path / "page.html")
    assert "2,660 of 53,200" in Page(tmp_path / "page.html").texts
    assert main(["report", str(vivado_run), "--html", str(vivado_run / "top_power.rpt")]) == 1
    assert read_report(vivado_run).power.total_w == 1.741


def test_the_command_loads_no_heavy_library(build):
    script = (
        "import sys; from intesn.cli import main; main(['report', sys.argv[1]]);"
        "sys.exit(sorted({'numpy', 'pandas', 'amaranth', 'jinja2'} & set(sys.modules)) or 0)"
    )
    completed = subprocess.run(
        [sys.executable, "-c", script, build], capture_output=True, text=True
    )
    assert (completed.returncode, completed.stderr) == (0, "")
    assert "3,990" in completed.stdout
