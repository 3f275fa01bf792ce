"""Replacing an existing output file."""

import os
import shutil

import pytest

from intesn.errors import InputError
from intesn.files import REPORT_KIND, TABLE_KIND, check_replaceable, write_file_atomically


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444])
def test_a_replaced_file_keeps_its_permissions(tmp_path, mode):
    path = tmp_path / "predictions.csv"
    path.write_text("old")
    path.chmod(mode)
    with write_file_atomically(path) as temporary:
        temporary.write_text("new")
        assert not temporary.stat().st_mode & 0o077
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode)


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "model.npz"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), write_file_atomically(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setenv("INTESN_CACHE", str(tmp_path / "cache"))
    with write_file_atomically(tmp_path / "page.html", REPORT_KIND) as temporary:
        temporary.write_text("<p>12 LUTs</p>")
    return tmp_path / "page.html"


def test_an_output_is_recognised_until_it_is_edited(page, tmp_path):
    check_replaceable(shutil.copyfile(page, tmp_path / "copy.html"), REPORT_KIND)
    with pytest.raises(InputError, match="not a table of predictions"):
        check_replaceable(page, TABLE_KIND)
    page.write_text("<p>13 LUTs</p>")
    with pytest.raises(InputError, match="as intesn wrote it"):
        check_replaceable(page, REPORT_KIND)


def test_an_output_is_recognised_without_the_cache(page, tmp_path):
    try:
        os.setxattr(page, "user.trial", b"")
    except (OSError, AttributeError):
        pytest.skip("this file system has no extended attributes")
    shutil.rmtree(tmp_path / "cache")
    check_replaceable(page, REPORT_KIND)
