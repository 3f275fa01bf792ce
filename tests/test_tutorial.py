"""The tutorial's commands and code run in order, and print what it says they do."""

import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

from intesn.cli import main

PAGE = Path(__file__).parents[1] / "docs/tutorial.md"
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def run_tutorial_line(line):
    match shlex.split(line):
        case ["intesn", "build" | "export", *_]:
            pass  # These commands take minutes, and have their own tests.
        case ["intesn", *arguments]:
            assert main(arguments) == 0, line
        case ["pip", "install", *_, "--target", directory, requirement]:
            # The installed copy of the package replaces the download.
            name = requirement.partition("==")[0]
            Path(directory).mkdir()
            Path(directory, name).symlink_to(Path(find_spec(name).origin).parent)
        case ["cp", source, target]:
            shutil.copyfile(source, target)
        case [program, *_]:
            assert program in ("python3", ".", "pip", "mkdir", "cd"), line


def test_following_the_tutorial_gives_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for language, text in BLOCKS:
        if language == "text":
            printed = "".join(capsys.readouterr()).splitlines()
            assert [line for line in text.splitlines() if line not in printed] == [], printed
        elif language == "py":
            exec(text, {})
        else:
            for line in text.splitlines():
                run_tutorial_line(line)
    file_names = {path.name for path in tmp_path.iterdir()}
    assert file_names >= {"model.npz", "confusion.png", "tutorial.png", "small.npz"}
