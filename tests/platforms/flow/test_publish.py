import errno
import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from intesn import cache as cache_module
from intesn.platforms.flow.publish import MANIFEST_FILE, is_intact, publish_build, write_manifest

FULL_BUILD = ("intesn.bit", "intesn.bin", "model.npz", "report.json", "logs/nextpnr.log")
NETLIST_ONLY = ("intesn.json", "model.npz", "report.json")


@pytest.fixture
def make_build(tmp_path):
    def write_files(label, names=FULL_BUILD):
        for name in names:
            (tmp_path / label / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / label / name).write_text(f"{label} {name}")
        write_manifest(tmp_path / label)
        return tmp_path / label

    return write_files


@pytest.fixture
def out(tmp_path, make_build):
    """An output directory that holds a good build."""
    publish_build(make_build("old"), tmp_path / "out")
    return tmp_path / "out"


def test_a_new_build_replaces_the_old_one_and_nothing_else(out, make_build, read_tree):
    (out / "notes.txt").write_text("mine")
    (out / "logs" / "mine.log").write_text("mine")
    new = make_build("new", ("intesn.bit", "model.npz", "report.json"))
    assert publish_build(new, out) is None
    assert read_tree(out) == read_tree(new) | {"notes.txt": b"mine", "logs/mine.log": b"mine"}


def test_a_build_with_no_bitstream_backs_up_the_old_one(out, make_build, read_tree):
    previous = publish_build(make_build("new", NETLIST_ONLY), out)
    assert read_tree(previous) == {name: f"old {name}".encode() for name in FULL_BUILD}
    assert not list(out.glob("*.bi[nt]"))
    assert (out / "report.json").read_text() == "new report.json"


def test_a_bitstream_of_any_format_is_backed_up(make_build, tmp_path, read_tree):
    publish_build(make_build("old", ("intesn.fs", "report.json")), tmp_path / "out")
    assert "intesn.fs" in read_tree(
        publish_build(make_build("new", NETLIST_ONLY), tmp_path / "out")
    )


def test_a_users_file_with_one_of_our_names_is_never_overwritten(out, make_build):
    for label in "first", "second":
        (out / "model.npz").write_text(label)
        publish_build(make_build(label), out)
    backups = [(out / f"previous-{n}" / "model.npz").read_text() for n in (1, 2)]
    assert backups == ["first", "second"]


@pytest.mark.parametrize("manifest", ["", "[1]", "null", '{"../old/model.npz": "%s"}'])
def test_a_damaged_manifest_deletes_nothing(out, make_build, manifest, read_tree):
    digest = json.loads((out / MANIFEST_FILE).read_text())["model.npz"]
    (out / MANIFEST_FILE).write_text(manifest.replace("%s", digest))
    assert read_tree(publish_build(make_build("new"), out)).keys() == set(FULL_BUILD)
    assert is_intact(out.with_name("old"))


def test_a_full_disk_leaves_the_old_build_intact(out, make_build, read_tree, monkeypatch):
    def copy_to_full_disk(source, target):
        Path(target).write_text("half")
        if Path(source).name == "model.npz":
            raise OSError(errno.ENOSPC, "No space left on device")

    old_tree, new = read_tree(out), make_build("new")
    monkeypatch.setattr(shutil, "copyfile", copy_to_full_disk)
    with pytest.raises(OSError, match="No space"):
        publish_build(new, out)
    assert read_tree(out) == old_tree


def test_an_interrupt_never_mixes_two_builds(out, make_build, read_tree, monkeypatch):
    def interrupt_replace(source, target, replace=Path.replace):
        assert not (out / "report.json").exists()
        signal.raise_signal(signal.SIGINT)
        replace(source, target)

    new = make_build("new")
    monkeypatch.setattr(Path, "replace", interrupt_replace)
    old_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        publish_build(new, out)
    signal.signal(signal.SIGINT, old_handler)
    assert read_tree(out) == read_tree(new)


def test_the_cache_evicts_the_least_recently_used_entry(cache, monkeypatch):
    monkeypatch.setattr(cache_module, "MAX_ENTRIES", 2)
    for age, key in enumerate("abac"):
        with cache_module.lock_cache_entry("builds", key, print) as directory:
            os.utime(directory, (age, age))
    assert sorted(entry.name for entry in (cache / "builds").iterdir() if entry.is_dir()) == [
        "a",
        "c",
    ]


def test_a_cache_key_depends_on_content_and_not_on_the_path(tmp_path):
    for name, text in ("a", "1"), ("b", "1"), ("c", "2"):
        (tmp_path / name).write_text(text)
    a, b, c = (cache_module.compute_content_key(tmp_path / name, 0) for name in "abc")
    assert a == b != c
    assert a != cache_module.compute_content_key(tmp_path / "a", 1)
