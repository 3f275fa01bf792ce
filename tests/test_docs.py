"""The manual's examples run, and its links and limits are true."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from intesn import limits

ROOT = Path(__file__).parents[1]
MANUAL = sorted([*ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*.md")])
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]


def extract_examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_examples(page)], ids=lambda p: p.name
)
def test_the_examples_of_a_page_run_in_order(page, tmp_path):
    command = [sys.executable, "-c", "\n".join(extract_examples(page))]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_every_link_target_exists_and_every_page_is_listed():
    targets = {
        page: [
            (page.parent / link).resolve()
            for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
        ]
        for page in PAGES
    }
    assert [path for paths in targets.values() for path in paths if not path.exists()] == []
    assert {page.resolve() for page in MANUAL} <= set(targets[ROOT / "README.md"])


def test_every_link_to_a_section_finds_its_heading():
    def list_anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken_links = [
        f"{page.name}: {link}#{section}"
        for page in PAGES
        for link, section in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text("utf-8"))
        if section not in list_anchors(page.parent / link if link else page)
    ]
    assert broken_links == []


def test_the_stated_limits_equal_the_constants():
    stated = re.findall(r"\| (\d[\d,]*\d)", (ROOT / "docs/reference/limits.md").read_text("utf-8"))
    actual = [f"{value:,}" for name, value in vars(limits).items() if name.isupper()]
    assert stated == actual
