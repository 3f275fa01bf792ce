"""The search for every open question of a file."""

import pytest

from intesn.data import Layout
from intesn.data.ambiguity import AmbiguityError, Reading, resolve_ambiguity
from intesn.errors import InputError, Option, require


def read_with_questions(layout):
    if not layout.rows:
        raise AmbiguityError("rows?", Reading("log", rows="steps"), Reading("set", rows="cases"))
    if layout.rows == "cases" and not layout.interleaved:
        raise AmbiguityError("axes?", Reading("three", interleaved=3))
    for name in "{a}", "b":
        if name not in layout.ignore:
            raise AmbiguityError(f"{name}?", Reading("drop", ignore=[name]))
    require(layout.rows == "cases", "too short for {}", Option("window"))
    return layout


def test_one_error_lists_later_questions_with_the_answers_that_lead_to_them():
    with pytest.raises(AmbiguityError) as error:
        resolve_ambiguity(lambda layout: resolve_ambiguity(read_with_questions, layout), Layout())
    assert str(error.value).splitlines() == [
        "3 questions need an answer, and some answers lead to more.",
        "1. rows?; set one of",
        "    log: rows='steps'",
        "    set: rows='cases'",
        "2. {a}?; set",
        "    drop: ignore=['{a}']",
        "3. b?; set",
        "    drop: ignore=['b']",
        "4. only with rows='steps': too short for window",
        "5. only with rows='cases': axes?; set",
        "    three: interleaved=3",
    ]


def test_answer_that_changes_nothing_ends_the_search():
    def read_without_progress(layout):
        raise AmbiguityError("stuck", Reading("retry", rows="steps"))

    with pytest.raises(AmbiguityError) as error:
        resolve_ambiguity(read_without_progress, Layout())
    assert len(error.value.questions) == 1


@pytest.mark.parametrize(
    "options",
    [{"rows": "up"}, {"interleaved": 0}, {"time_step": -1}, {"time_unit": "x"}, {"encoding": "x"}],
)
def test_invalid_option_is_rejected_by_name(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Layout(**options)
