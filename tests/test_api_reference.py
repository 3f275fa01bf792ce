"""Each public name documents its parameters and has an example that runs, and Sphinx builds."""

import doctest
import inspect
import re
import shlex
from pathlib import Path

import pytest
from sphinx.cmd.build import build_main

import intesn

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/reference/api.md").read_text("utf-8")


@pytest.mark.parametrize("name", intesn.__all__)
def test_a_public_name_lists_exactly_its_parameters(name):
    public = getattr(intesn, name)
    section = inspect.getdoc(public).partition("\nArgs:\n")[2].partition("\n\n")[0]
    listed = ", ".join(re.findall(r"^    (\w+(?:, \w+)*):", section, re.MULTILINE)).split(", ")
    assert sorted(listed) == sorted(inspect.signature(public).parameters)


@pytest.mark.parametrize("name", intesn.__all__)
def test_the_example_of_a_public_name_runs_as_a_user_would_paste_it(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(getattr(intesn, name).__doc__, {}, name, None, 0)
    assert any(line.want for line in example.examples), "it shows no result"
    assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:sphinx")
def test_the_documented_command_builds_a_reference_with_every_name(tmp_path):
    _, source, _ = shlex.split(re.search(r"^sphinx-build .*", PAGE, re.MULTILINE)[0])
    assert build_main(["--quiet", "--fail-on-warning", str(ROOT / source), str(tmp_path)]) == 0
    html = (tmp_path / "index.html").read_text("utf-8")
    for name in [*intesn.__all__, "IntESNClassifier.refit"]:
        assert f'id="intesn.{name}"' in html


def test_the_page_lists_every_name():
    assert [name for name in intesn.__all__ if f"`{name}`" not in PAGE] == []
