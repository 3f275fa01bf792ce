"""A message names keywords for a Python caller, and flags on the command line."""

import pickle
import shlex

import numpy as np
import pytest

import intesn
from intesn.cli import format_flag, main
from intesn.errors import InputError, Message, Option, join_messages


@pytest.mark.parametrize(
    ("option", "keyword", "words"),
    [
        (Option("window"), "window", ["--window"]),
        (Option("max_luts", 4000), "max_luts=4000", ["--max-luts", "4000"]),
        (Option("random_state", 3), "random_state=3", ["--seed", "3"]),
        (Option("synth_only", True), "synth_only=True", ["--synth-only"]),
        (Option("dma", False), "dma=False", ["--no-dma"]),
        (Option("label", "-1"), "label='-1'", ["--label=-1"]),
        (Option("ignore", ["a b", "$c"]), "ignore=['a b', '$c']", ["--ignore", "a b,$c"]),
        (Option("ridge", 2), "ridge=2", ["ridge=2"]),
    ],
)
def test_an_option_can_be_pasted_into_python_or_a_shell(option, keyword, words):
    assert str(option) == keyword
    assert shlex.split(format_flag(option)) == words


def test_nested_messages_keep_their_options_and_literal_braces_through_pickling():
    advice = join_messages(" or ", [Option("window", 5), Option("hop")])
    error = InputError("{}: {}; set {}", "{0}.csv", Message("cell {x}"), advice)
    restored = pickle.loads(pickle.dumps(error))
    assert str(restored) == "{0}.csv: cell {x}; set window=5 or hop"
    assert restored.format_text(format_flag) == "{0}.csv: cell {x}; set --window 5 or --hop"


def test_one_bad_value_is_reported_as_a_keyword_and_as_a_flag(tones, tmp_path, capsys):
    X, y = tones()
    with pytest.raises(InputError, match=r"^weight_bits must be from 1 to \d+, not 99"):
        intesn.IntESNClassifier(weight_bits=99).fit(X, y)
    np.savez(tmp_path / "data.npz", X=X, y=y)
    arguments = [str(tmp_path / "data.npz"), "-o", str(tmp_path / "model.npz")]
    assert main(["train", *arguments, "--weight-bits", "99"]) == 1
    assert "--weight-bits must be from 1 to" in capsys.readouterr().err
