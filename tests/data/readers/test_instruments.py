"""Two channels, as instruments, loggers and statistics programs export them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from intesn import load_dataset
from intesn.errors import InputError

VALUES = np.random.default_rng(4).normal(0, 3, (50, 2)).round(3)
SETTINGS = ["Record Length,5.0e+01", "Sample Interval,1e-05", ",", "Source,CH1", "Units,V"]
LABVIEW = ["Channels\t2\t\t", "Samples\t50\t50\t", "Date\t2024/01/31\t2024/01/31\t", "X0\t0\t0\t"]


def format_rows(template, format_value=str):
    return [
        template.format(
            n=n + 1,
            t=f"{n / 100:.2f}",
            a=format_value(a),
            b=format_value(b),
            note=[*SETTINGS, *[","] * 50][n],
        )
        for n, (a, b) in enumerate(VALUES)
    ]


EXPORTS = {
    "negatives in brackets": [
        "time,a,b",
        *format_rows("{t},{a},{b}", lambda value: f"({-value})" if value < 0 else value),
    ],
    "row names": ['"date","a","b"', *format_rows('"{n}","2022-05-01 00:00:0{t}",{a},{b}')],
    "row names and spaces": ['"a" "b"', *format_rows('"{n}" {a} {b}')],
    "numbered channels over units": ["x-axis,1,2", "second,Volt,Volt", *format_rows("{t},{a},{b}")],
    "numbered channels beside X": ["X,1,2,", "Second,Volt,Amp,", *format_rows("{t},{a},{b},")],
    "a serial monitor with a greeting": [
        "10:14:59.990 -> MPU6050 ready",
        *format_rows("10:15:0{t}0 -> X: {a}\tY: {b}"),
    ],
    "numbered channels": ["Time (s),1,2", *format_rows("{t},{a},{b}")],
    "settings in the header": [
        "CH1,CH2,Start,Increment,",
        "V,V,-1e-2,1e-4",
        *format_rows("{a},{b},"),
    ],
    "a count and settings": [
        "X,CH1,CH2,Start,Step",
        "Sequence,Volt,Volt,0,1",
        *format_rows("{n},{a},{b}"),
    ],
    "no x values": ["Rig export\t", *LABVIEW, "X_Value\ta\tb\tComment", *format_rows("\t{a}\t{b}")],
    "notes on the left": format_rows("{note},,{t},{a},{b},"),
    "notes on the right": ["time,a,b,,,", *format_rows("{t},{a},{b},,{note}")],
    "a serial monitor": format_rows("10:15:0{t}0 -> {a},{b}"),
    "a serial monitor with a header": [
        "10:14:59.990 -> a\tb",
        *format_rows("10:15:0{t}0 -> {a}\t{b}"),
    ],
    "a serial plotter": format_rows("ax:{a},ay:{b}"),
    "rows that end in a semicolon": ["time,a,b", *format_rows("{t},{a},{b};")],
    "units in the cells": ["time,a,b", *format_rows("{t},{a} °C,{b}%")],
    "units and decimal commas": [
        "n;a;b",
        *format_rows("{n};{a} V;{b} %", lambda value: str(value).replace(".", ",")),
    ],
    "a stopwatch": ["time,a,b", *format_rows("00:0{t},{a},{b}")],
    "milliseconds after a colon": ["time,a,b", *format_rows("10:15:00:{n:03},{a},{b}")],
}


@pytest.mark.filterwarnings("error", "ignore:.*as empty", "ignore:.*X. rises evenly")
@pytest.mark.parametrize("export", EXPORTS)
def test_each_export_gives_the_two_channels(write, export):
    series, targets = load_dataset(write(EXPORTS[export], "export.txt"))
    assert_array_equal(series, VALUES)
    assert targets is None


def test_rows_that_end_in_a_semicolon_keep_their_last_channel(write):
    path = write(format_rows("7,sit,{b},{a},{b};") + format_rows("7,jog,{b},{a},{b};"), "wrist.txt")
    series, labels = load_dataset(path, rows="steps", case=1, label=2, window=50)
    assert_array_equal(series[:, :, 1:], [VALUES, VALUES])
    assert labels.tolist() == ["sit", "jog"]


def test_column_with_two_units_is_rejected(write):
    lines = ["time,a,b", *format_rows("{t},{a} V,{b}")]
    lines[30] = lines[30].replace(" V", " mV")
    with pytest.raises(InputError, match=r"line \d+, column 'a': .*V' is not a number"):
        load_dataset(write(lines))


def test_header_without_its_last_name_is_rejected(write):
    with pytest.raises(InputError, match="line 2: the row has 3 cells, but the header has 2"):
        load_dataset(write(["sample,a", *format_rows("{n},{a},{b}")]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("bits", "unit"), [(32, 1), (16, 1), (32, 1000)])
def test_counter_overflow_keeps_the_row_order(write, bits, unit):
    times = (np.arange(-20, 30) * 10 % 2**bits) / unit
    lines = [f"{time},{a},{b}" for time, (a, b) in zip(times, VALUES, strict=True)]
    assert_array_equal(load_dataset(write(["millis,a,b", *lines]))[0], VALUES)


def test_counter_reset_is_rejected_instead_of_sorted(write):
    lines = [f"{(n + 900) % 925 * 10},{a},{b}" for n, (a, b) in enumerate(VALUES)]
    with pytest.raises(InputError, match=r"(?s)line 27: the time .* goes back.*time='none'"):
        load_dataset(write(["millis,a,b", *lines]))
