import csv
import random
import re

import pytest

from intesn import read_report
from intesn.errors import InputError
from intesn.platforms.reports import Clock, CriticalPath, Usage, estimate_power
from intesn.platforms.reports.file import to_json

FLAT, HIERARCHY = "top_utilization.rpt", "top_utilization_hierarchical.rpt"
TIMING, POWER = "top_timing.rpt", "top_power.rpt"
FILES = [FLAT, HIERARCHY, TIMING, POWER]


def patch_report(file, *changes, save_as=None):
    text = file.read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    file.with_name(save_as or file.name).write_text(text)


def get_counts(report):
    usage = report.resources
    return usage.lut, usage.ff, usage.bram36, usage.dsp


def test_a_run_directory_gives_the_values_in_its_reports(vivado_run):
    report = read_report(vivado_run)
    assert (report.design, report.part, report.stage) == ("top", "xc7z020clg484-1", "routed")
    assert report.tools == {"vivado": "2025.1"}
    assert get_counts(report) == (2660, 3192, 7.5, 2)
    assert (report.resources.share.lut, report.resources.share.ff) == (0.05, 0.03)
    assert list(report.resources.modules) == [
        "system",
        "system/core",
        "system/core/readout",
        "system/bus",
    ]
    assert report.resources.modules["system/bus"] == Usage(lut=400, ff=500, bram36=0.5, dsp=0)
    power = report.power
    assert (power.total_w, power.static_w, power.dynamic_w) == (1.741, 0.144, 1.597)
    assert (power.ps_w, power.fabric_w, power.source) == (1.529, 0.0685, "vivado")
    assert power.energy_per_step_j is None


def test_the_main_clock_is_the_one_with_most_loads(vivado_run):
    timing = read_report(vivado_run).timing
    assert timing.clocks[0] == Clock(name="debug_clock", mhz=25, loads=320)
    assert (timing.clock_mhz, timing.fmax_mhz) == (125, 1000 / (8 - 1.75))
    assert (timing.wns_ns, timing.whs_ns, timing.met) == (1.75, 0.04, True)
    assert timing.critical_path == CriticalPath(
        source="core/state_reg[2]/C",
        destination="core/sum_reg[7]/D",
        delay_ns=6,
        logic_ns=1.5,
        routing_ns=4.5,
        logic_levels=4,
        slack_ns=1.75,
    )


@pytest.mark.parametrize("slack", ["1.750", "0.040", "3.020"], ids=["setup", "hold", "pulse"])
def test_any_negative_slack_fails_timing(vivado_run, slack):
    patch_report(vivado_run / TIMING, (f" {slack}", f"-{slack}"))
    assert read_report(vivado_run).timing.met is False


def test_without_constraints_timing_is_unknown_and_not_met(vivado_run):
    patch_report(vivado_run / TIMING, *[(f"{slack}", "   NA") for slack in ("0.040", "3.020")])
    assert read_report(vivado_run).timing.met is None


@pytest.mark.parametrize("name", [FLAT, HIERARCHY, POWER])
def test_one_file_gives_its_own_values_and_null_for_the_rest(vivado_run, name):
    report = read_report(vivado_run / name)
    assert get_counts(report) == (2660, 3192, 7.5, 2)
    assert report.part == "xc7z020clg484-1"
    assert report.timing.met is None
    assert report.timing.clock_mhz == (125 if name == POWER else None)
    assert report.power.total_w == (1.741 if name == POWER else None)


def test_other_versions_and_options_give_the_same_values(vivado_run):
    patch_report(
        vivado_run / FLAT, ("Slice LUTs ", "CLB LUTs*  "), ("Slice Registers", "CLB Registers")
    )
    patch_report(
        vivado_run / HIERARCHY, (" 400 |", " 400(0.75%) |"), ("DSP Blocks", "DSP48 Blocks")
    )
    patch_report(vivado_run / POWER, ("Chip Power (W) ", "Chip Power (mW)"), ("1.741", " 1741"))
    report = read_report(vivado_run)
    assert get_counts(report) == (2660, 3192, 7.5, 2)
    assert report.resources.modules["system/bus"].lut == 400
    assert report.power.total_w == 1.741


def test_an_extra_column_changes_no_value(vivado_run):
    widened = re.sub(
        r"^(\|[^|\n]*\|)", r"\1 99 |", (vivado_run / FLAT).read_text(), flags=re.MULTILINE
    )
    (vivado_run / FLAT).write_text(widened)
    assert get_counts(read_report(vivado_run / FLAT)) == (2660, 3192, 7.5, 2)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: (text.rstrip() + "\n").encode(),
        lambda text: text.replace("made-up", "d\u00e9mo").encode("latin-1"),
        lambda text: text.replace("LUT as S", "LUT\u00a0as S").encode(),
    ],
    ids=["crlf", "bom", "trimmed", "latin-1", "pasted"],
)
def test_encodings_and_line_endings_do_not_change_the_report(vivado_run, save):
    clean = read_report(vivado_run)
    for name in FILES:
        (vivado_run / name).write_bytes(save((vivado_run / name).read_text()))
    assert read_report(vivado_run) == clean


def test_reports_appended_to_one_file_are_all_read(vivado_run, tmp_path):
    (tmp_path / "all.rpt").write_text("".join((vivado_run / name).read_text() for name in FILES))
    joined, separate = read_report(tmp_path / "all.rpt"), read_report(vivado_run)
    assert (joined.resources, joined.timing) == (separate.resources, separate.timing)
    assert joined.power == separate.power


def test_the_latest_stage_wins_and_then_the_newest(vivado_run):
    patch_report(
        vivado_run / FLAT, ("Fully Placed", "Synthesized"), ("2660", "9999"), save_as="z_util.rpt"
    )
    patch_report(
        vivado_run / POWER, ("Mar  3", "Apr  1"), ("1.741", "1.800"), save_as="a_power.rpt"
    )
    report = read_report(vivado_run)
    assert (report.resources.lut, report.power.total_w) == (2660, 1.8)
    assert report.files == ("a_power.rpt", TIMING, FLAT, HIERARCHY)


def test_vivados_other_files_are_ignored(vivado_run):
    clean = read_report(vivado_run)
    other = ("report_power", "check_timing"), ("Power Report", "check_timing report")
    patch_report(vivado_run / POWER, *other, save_as="top_check_timing.rpt")
    patch_report(vivado_run / POWER, *other, save_as="top_clock_utilization.rpt")
    (vivado_run / "top_route_status.rpt").write_text("Design Route Status\n")
    (vivado_run / "top_power_summary.pb").write_bytes(b"\x00\xff")
    assert read_report(vivado_run) == clean


def test_reports_of_two_designs_are_not_mixed(vivado_run):
    patch_report(vivado_run / POWER, (": top", ": other"))
    with pytest.raises(InputError, match=f"different designs.*other in .*{POWER}"):
        read_report(vivado_run)


@pytest.mark.parametrize("name", FILES)
def test_a_file_truncated_anywhere_is_an_error_that_names_it(vivado_run, name):
    text = (vivado_run / name).read_text().rstrip()
    lines = [match.end() for match in re.finditer("\n", text)]
    # Truncated after its headings, the last table looks like an empty one that Vivado may write.
    valid_size = text.rfind("+\n|") + 2 if name in (FLAT, POWER) else None
    for size in {*range(0, len(text), 37), *lines} - {valid_size}:
        (vivado_run / name).write_text(text[:size])
        with pytest.raises(InputError, match=re.escape(name)):
            read_report(vivado_run)


@pytest.mark.parametrize("content", [b"", b"\n\n", b"Dear reader,\n", bytes(range(256))])
def test_an_empty_or_foreign_file_is_an_error_that_names_it(vivado_run, content):
    (vivado_run / POWER).write_bytes(content)
    for path in vivado_run, vivado_run / POWER:
        with pytest.raises(InputError, match=POWER):
            read_report(path)


def test_a_value_that_is_not_a_number_is_an_error_and_never_a_zero(vivado_run):
    patch_report(vivado_run / FLAT, (" 7.5 ", " 7,5 "))
    with pytest.raises(InputError, match=f"{FLAT} has '7,5'"):
        read_report(vivado_run)


def test_a_directory_without_reports_says_where_they_are(tmp_path):
    with pytest.raises(InputError, match="impl_1"):
        read_report(tmp_path)
    with pytest.raises(InputError, match="missing: No such file"):
        read_report(tmp_path / "missing")


@pytest.mark.parametrize("name", FILES)
def test_fuzzed_reports_give_a_result_or_an_error_that_names_them(vivado_run, name):
    rng = random.Random(name)
    words = re.findall(r"[\w.]+|[^\w.]", (vivado_run / name).read_text())
    replacements = ["", "0", "-1", "NA", "|", "+-", "\n", "<", "9" * 400, "\x00", "inf", "nan"]
    parsed_count = 0
    for _ in range(400):
        changed = list(words)
        for _ in range(rng.choice([1, 3, 30])):
            start = rng.randrange(len(changed))
            changed[start : start + rng.choice([1, 1, 40])] = [rng.choice(replacements)]
        (vivado_run / name).write_text("".join(changed))
        try:
            report = read_report(vivado_run / name)
        except InputError as error:
            assert name in str(error)
        else:
            parsed_count += bool(to_json([report, estimate_power(report)]))
    assert 0 < parsed_count < 400


def test_the_public_reports_agree_with_a_second_parser(public_data):
    with (public_data / "vivado/EXPECTED.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert len(rows) == 31
    for row in rows:
        report = read_report(public_data / "vivado" / row["name"])
        power, timing = report.power, report.timing
        actual = dict(zip(["lut", "ff", "bram", "dsp"], get_counts(report), strict=True))
        actual |= {name: getattr(power, name) for name in ("total_w", "dynamic_w", "static_w")}
        actual |= {"ps7_w": power.ps_w, "wns_ns": timing.wns_ns}
        for part in "clocks", "logic", "signals", "bram", "dsp", "mmcm", "io":
            actual[f"{part}_w"] = power.parts_w.get(part)
        printed = {name: row[name].split()[0].replace("<0.001", "0.0005") for name in actual}
        assert actual == {
            name: None if text in ("-", "NA") else float(text) for name, text in printed.items()
        }, row["name"]
        assert (report.part, report.tools["vivado"]) == (row["device"], row["vivado"])
        if timing.wns_ns is not None:
            assert timing.met == ("fails-timing" not in row["name"])
            assert timing.critical_path.slack_ns == timing.wns_ns
            assert f"{1000 / timing.clock_mhz:.1f}" in row["periods_ns"].split(",")


def test_the_public_reports_are_errors_when_truncated(public_data, tmp_path):
    for file in sorted(public_data.glob("vivado/*/*")):
        content = file.read_bytes()
        for fraction in 0.05, 0.3, 0.5, 0.9:
            (tmp_path / file.name).write_bytes(content[: int(fraction * len(content))])
            with pytest.raises(InputError, match=re.escape(file.name)):
                read_report(tmp_path / file.name)
