"""Delimited text: the same cases in many dialects, and faulty rows."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from intesn import load_dataset
from intesn.data import read_dataset
from intesn.data.readers import delimited
from intesn.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
SERIES = np.random.default_rng(0).normal(0, 900, (6, 20, 2)).round(2)
LABELS = ["walk", "run"] * 3
HEADER = "case,time,ax,ay,label"
ROWS = [
    f"{case + 1},{step / 4},{ax},{ay},{LABELS[case]}"
    for case, series in enumerate(SERIES)
    for step, (ax, ay) in enumerate(series)
]
LONG_TABLE = "".join(f"{line}\n" for line in [HEADER, *ROWS])
EUROPEAN_TABLE = LONG_TABLE.replace(",", ";").replace(".", ",")
SPELLINGS = {
    "plain": LONG_TABLE,
    "byte-order mark and CRLF": "\ufeff" + LONG_TABLE.replace("\n", "\r\n"),
    "semicolons": LONG_TABLE.replace(",", ";"),
    "tabs": LONG_TABLE.replace(",", "\t"),
    "aligned": LONG_TABLE.replace(",", "   "),
    "spaces after commas": LONG_TABLE.replace(",", ", "),
    "decimal commas": EUROPEAN_TABLE,
    "decimal commas and tabs": EUROPEAN_TABLE.replace(";", "\t"),
    "quoted decimal commas": re.sub(r"[^;\n]+", r'"\g<0>"', EUROPEAN_TABLE).replace(";", ","),
    "thousands": re.sub(r"(\d)(\d{3},)", r"\1.\2", EUROPEAN_TABLE),
    "blank rows": LONG_TABLE.replace("\n", "\n\n,,,,\n"),
    "trailing separators": LONG_TABLE.replace("\n", ",\n"),
    "title": "Walking trial 3, 2024\n\n" + LONG_TABLE,
    "padded title": "Walking trial,,,,\n,,,,\n" + LONG_TABLE,
    "details": "sep=,\nSample rate,4\nExported,2024-01-31\n" + LONG_TABLE,
    "units": LONG_TABLE.replace("\n", "\n-,s,m/s2,m/s2,-\n", 1),
    "group names": "Run,,Sensor,,\n" + LONG_TABLE,
    "header as a comment": "# made by the logger\n# " + LONG_TABLE,
    "capitals": LONG_TABLE.replace(HEADER, "Case ID,Time [s],ax,ay,Label"),
    "index": "".join(
        f"{index - 1 if index else ''},{row}\n" for index, row in enumerate([HEADER, *ROWS])
    ),
    "cases interleaved": "\n".join(
        [HEADER, *(row for index in range(20) for row in ROWS[index::20])]
    ),
    "newest first": "\n".join(
        [HEADER, *(row for index in range(20) for row in ROWS[19 - index :: 20])]
    ),
    "label on first rows only": "\n".join(
        [
            HEADER,
            *(row.rsplit(",", 1)[0] + "," if index % 20 else row for index, row in enumerate(ROWS)),
        ]
    ),
}


@pytest.mark.parametrize("block_size", [64, delimited.BLOCK_CHARACTERS])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_log_reads_the_same_in_every_dialect(write, spelling, block_size, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block_size)
    path = write(SPELLINGS[spelling])
    series, labels = load_dataset(path)
    assert_array_equal(series, SERIES)
    assert labels.tolist() == LABELS
    assert read_dataset(path).channel_names == ("ax", "ay")


def make_case_rows(header, row):
    cases = [",".join(map(str, series[:, 0])) for series in SERIES]
    lines = [
        row.format(index=index, values=cases[index], label=index % 2 + 1) for index in range(6)
    ]
    return [header, *lines] if header else lines


def format_numbered_names(template, first_value=0):
    return ",".join(template.format(first_value + step) for step in range(20))


@pytest.mark.parametrize(
    "lines",
    [
        make_case_rows(None, "{label},{values}"),
        make_case_rows(None, "{values},{label}"),
        make_case_rows(None, "{label}.0000000e+00,{values},NaN,NaN"),
        make_case_rows("Twenty steps of a sensor", "{label},{values}"),
        make_case_rows(format_numbered_names("{}") + ",20", "{label},{values}"),
        make_case_rows("label," + format_numbered_names("t{}"), "{label},{values}"),
        make_case_rows(format_numbered_names("x_{}", 1) + ",y", "{values},{label}"),
        make_case_rows(format_numbered_names("{}") + ",label", "{values},{label}"),
        make_case_rows("class," + format_numbered_names("{}.5"), "{label},{values}"),
        make_case_rows(
            "id," + format_numbered_names("att{}") + ",target", "{index},{values},{label}"
        ),
        make_case_rows("," + format_numbered_names("{}") + ",label", "{index},{values},{label}"),
    ],
)
def test_case_rows_read_the_same_with_every_header(write, lines):
    series, labels = load_dataset(write(lines))
    assert_array_equal(series, SERIES[:, :, 0])
    assert labels.tolist() == [1, 2] * 3


def test_numbered_columns_set_the_channels_and_the_step_order(write):
    columns = sorted(
        (f"a{axis}_{step}", step, index) for index, axis in enumerate("xy") for step in range(20)
    )
    lines = [",".join(name for name, _, _ in columns) + ",label"]
    for series, label in zip(SERIES, LABELS, strict=True):
        lines.append(",".join(str(series[step, index]) for _, step, index in columns) + f",{label}")
    assert_array_equal(load_dataset(write(lines))[0], SERIES)


@pytest.mark.parametrize("rows", [["a,1.5,2,3", "b,4.5", "a,6,7"], ["1.5,2,3,a", "4.5,b", "6,7,a"]])
def test_case_rows_may_differ_in_length(write, rows):
    series, labels = load_dataset(write(rows))
    assert [recording.tolist() for recording in series] == [[1.5, 2, 3], [4.5], [6, 7]]
    assert labels.tolist() == ["a", "b", "a"]


@pytest.mark.parametrize(
    "labels",
    [["007", "07"], ["a", "A"], ["None", "NA"], ["1", "other"], ["=1+1", "gehen, schnell"]],
)
def test_text_labels_keep_their_spelling(write, labels):
    rows = [f'{case},{value},"{labels[case]}"' for case in (0, 1) for value in (0.5, 0.1)]
    assert load_dataset(write(["case,value,label", *rows]))[1].tolist() == labels


def test_labels_that_differ_only_in_case_are_rejected(write):
    rows = [f"{case},0.5,{label}" for case, label in enumerate(["OK", "bad", "ok"]) for _ in "12"]
    with pytest.raises(InputError, match="line 6: label 'ok' is nearly 'OK' of line 2"):
        load_dataset(write(["case,value,label", *rows]))


def test_options_select_columns_by_name_or_number(write):
    path = write(LONG_TABLE.replace(HEADER, "Versuch,Dauer,ax,ay,Art"))
    series, labels = load_dataset(path, case="versuch", time="2", label="Art", channels=["ay"])
    assert_array_equal(series, SERIES[:, :, 1])
    assert labels.tolist() == LABELS
    assert_array_equal(load_dataset(path, case=1, label=5, channels=4)[0], SERIES[:, :, 1])
    with pytest.raises(InputError, match=r"no column 'az' for channels; the columns are 'Vers"):
        load_dataset(path, channels=["az"])


def test_encoding_other_than_utf8_needs_the_option(write):
    path = write(LONG_TABLE.replace("run", "führen"), encoding="cp1252")
    with pytest.raises(InputError, match="encoding"):
        load_dataset(path)
    assert load_dataset(path, encoding="cp1252")[1][1] == "führen"


@pytest.mark.parametrize("block_size", [64, delimited.BLOCK_CHARACTERS])
@pytest.mark.parametrize(
    ("line", "row", "message"),
    [
        (2, "1,0,oops,2,walk", "line 2, column 'ax': 'oops' is not a number"),
        (2, "1,0,1.5 g,2.5 g,walk", "line 2, column 'ax': '1.5 g' is not a number"),
        (90, "5,2.0,1,-inf,walk", "line 90, column 'ay': '-inf' is infinite"),
        (90, "5,2.0,1,234.5,2,walk", "line 90: the row has 6 cells, but the header has 5"),
        (121, "6,4.75,1", "line 121: the row has 3 cells"),
        (90, '5,2.0,1,2,"walk', "line 90: a quote"),
        (90, "5,2.0,1,2,Walk", "line 90: label 'Walk' is nearly 'walk' of line 2"),
        (90, "5,,1,2,walk", "line 90: the time in column 'time' is missing"),
        (90, ",2.0,1,2,walk", "line 90: column 'case' is empty"),
        (121, "Total,9,1,2,run", "line 121: 'Total' starts a row of totals"),
    ],
)
def test_faulty_row_error_gives_the_line_number(write, line, row, message, block_size, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block_size)
    lines = [HEADER, *ROWS]
    lines[line - 1] = row
    with pytest.raises(InputError, match=message):
        load_dataset(write(lines))


@pytest.mark.parametrize(
    ("lines", "message", "options", "first_value"),
    [
        (["a\tb", "1,234\t5", "2,500\t3"], "decimals or thousands", {"decimal": ","}, [1.234, 5]),
        (["a\tb", "1,234\t5", "2,500\t3"], "decimals or thousands", {"decimal": "."}, [1234, 5]),
        (["1,5", "2,25", "7,5"], "one number or two", {"decimal": ","}, 1.5),
        (["a,a", "1.5,2", "0.5,1"], "several columns are named 'a'", {"channels": "2"}, 2),
        (
            [f"{x},{y},{index // 60}" for index, (x, y) in enumerate(SERIES.reshape(-1, 2))],
            "rows='steps'\n.*rows='cases'",
            {"rows": "cases"},
            SERIES[0, 0],
        ),
    ],
)
def test_ambiguous_file_needs_an_option(write, lines, message, options, first_value):
    with pytest.raises(InputError, match=message):
        load_dataset(write(lines))
    assert_array_equal(load_dataset(write(lines), **options)[0][0], first_value)


@pytest.mark.parametrize("rows", [["0,1,2", "5,3,4"], ["1,2,3", "4.5,5,6"]])
@pytest.mark.parametrize("header", [[], ["a,b,c"]])
def test_first_row_of_consecutive_integers_is_data(write, header, rows):
    series, _ = load_dataset(write(header + rows), label="none")
    assert_array_equal(series, np.loadtxt(rows, delimiter=","))


@pytest.mark.parametrize("header", [[], ["t0,t1,label"]])
def test_unclosed_quote_in_the_first_row_is_rejected(write, header):
    with pytest.raises(InputError, match=f"line {len(header) + 1}: a quote"):
        load_dataset(write([*header, '1.5,2,"a', "4.5,3,b"]))


def test_one_long_case_row_among_short_rows_keeps_its_length(write):
    lengths = [1] * 300 + [900] + [2] * 50
    series, _ = load_dataset(
        write([f"{'ab'[length % 2]}{',0.5' * length}" for length in lengths]), rows="cases"
    )
    assert list(map(len, series)) == lengths


def test_row_without_line_breaks_is_rejected_before_padding(write):
    with pytest.raises(InputError, match="line 5001: the row has 20,000 cells"):
        load_dataset(write(["0.5,1.5"] * 5000 + [",".join(["0.5"] * 20000)]))


def test_single_column_may_have_decimal_commas(write):
    assert load_dataset(write(["Wert", "1,5", "2", "-0,25"]))[0].tolist() == [1.5, 2, -0.25]


@pytest.mark.parametrize("name", ["id", "part"])
def test_row_of_totals_is_rejected(write, name):
    lines = make_case_rows(
        f"{name},{format_numbered_names('t{}')},target", "p{index},{values},{label}.5"
    )
    with pytest.raises(InputError, match="line 8: 'Total' starts a row of totals"):
        load_dataset(write([*lines, f"Total,{format_numbered_names('{}')},12"]))


def test_single_truncated_case_row_is_ambiguous(write):
    path = write([*make_case_rows(None, "{label},{values}"), "1,0.5,0.2"])
    with pytest.raises(InputError, match="line 7: the row has 3 cells, but every other has 21"):
        load_dataset(path)
    assert list(map(len, load_dataset(path, bad_rows="keep")[0])) == [20] * 6 + [2]
    with pytest.warns(UserWarning, match="skipped the faulty row"):
        assert_array_equal(load_dataset(path, bad_rows="skip")[0], SERIES[:, :, 0])


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize("labels", [("007", "7"), ("up", "down"), (1, 2)])
@pytest.mark.parametrize("marker", ["nan", "?"])
def test_numpy_parser_for_wide_rows_keeps_labels_and_missing_values(
    write, separator, labels, marker
):
    values = np.random.default_rng(0).normal(size=(40, 300))
    rows = [[labels[index % 2], *row] for index, row in enumerate(values.tolist())]
    rows[35][8], values[35, 7] = marker, values[35, 6]
    with pytest.warns(match="1 missing values"):
        X, y = load_dataset(write([separator.join(map(str, row)) for row in rows]))
    assert (X.tolist(), y.tolist()) == (values.tolist(), list(labels) * 20)


@pytest.mark.parametrize("error", ["#DIV/0!", "#NAME?"])
def test_spreadsheet_error_in_the_first_cell_is_not_a_comment(write, error):
    rows = [f"{index * 7 % 5}.5,{index % 3}.25" for index in range(30)]
    with pytest.raises(InputError, match=r"line 2, column 'a': .* is not a number"):
        load_dataset(write(["a,b", f"{error},0.5", *rows]))
