"""Imports point one way, tasks keep to their modules, and the released manual's names work."""

import ast
import json
import pkgutil
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from intesn.network.settings import TASKS

ROOT = Path(__file__).parents[1]
RELEASED = ROOT / "tests/network/released"
# A layer may import only itself and the layers before it.
LAYERS = [
    *("errors", "limits", "numeric", "safe_text", "activity", "cache", "files"),
    *("network", "hardware", "rtl", "data", "inference", "driver", "sim", "platforms"),
    *("backends", "training", "tasks", "estimators", "training_files", "sweep", "cli", "__main__"),
]
# These modules only export names that are defined elsewhere.
ALIASES = {"intesn", "intesn.design"}
# Every name that the released manual imports or mentions, by module.
DOCUMENTED = {
    "intesn": "Budget Counts IntESNClassifier IntESNDetector IntESNForecaster IntESNRegressor "
    "build estimate_power hold_labels load_dataset load_model read_report save_model",
    "intesn.data": "Layout read_dataset",
    "intesn.design": "Design",
    "intesn.driver": "open_board",
    "intesn.errors": "BuildError DeviceError InputError IntesnError MismatchError",
    "intesn.hardware.words": "result_format step_format",
    "intesn.network": "Encoder FrontEnd Network Piece Reference Tap",
    "intesn.network.vectors": "check_vectors",
    "intesn.platforms.boards": "BOARDS Board Capacity",
    "intesn.platforms.boards.pynq_z2": "PynqZ2Platform",
    "intesn.platforms.boards.zedboard": "ZedBoardPlatform",
    "intesn.platforms.build": "build",
    "intesn.platforms.export": "export",
    "intesn.platforms.reports": "Activity Report Resources Throughput Timing read_report to_row "
    "write_report",
    "intesn.platforms.size": "predict_size",
    "intesn.rtl.core": "Core",
    "intesn.sim": "RtlBackend",
    "intesn.sweep": "pareto_front sweep to_rows",
    "intesn.tasks.stream": "Stream",
    "intesn.training": "DataWarning codes fit_network",
    "intesn.training.codes": "bipolar_code linear_code punctured_code ramp_code scatter_code "
    "spanning_tap thermometer_code",
    "intesn.training.force": "train_force",
    "intesn.training.recall": "train_recall",
    "intesn.training_files": "Training train_on_file",
}


@pytest.fixture(scope="module")
def sources():
    """The syntax tree of each module, by its name."""
    trees = {}
    for directory in "src/intesn", "rtl", "sim", "platforms":
        for file in (ROOT / directory).rglob("*.py"):
            name = ".".join(file.relative_to(ROOT).with_suffix("").parts).removeprefix(
                "src.intesn."
            )
            trees[f"intesn.{name}".removesuffix(".__init__")] = ast.parse(file.read_text("utf-8"))
    return trees


@pytest.fixture(scope="module")
def imports(sources):
    """The project modules that each module imports, also inside functions or for annotations."""

    def iter_imports(tree):
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, "imports are absolute"
                for alias in node.names:
                    submodule = f"{node.module}.{alias.name}"
                    yield submodule if submodule in sources else node.module

    return {
        name: set(iter_imports(tree)) & sources.keys()
        for name, tree in sources.items()
        if name not in ALIASES
    }


def test_no_layer_imports_a_later_one(imports):
    def get_layer_index(module):
        return len(LAYERS) if module in ALIASES else LAYERS.index(module.split(".")[1])

    assert "intesn.hardware.words" in imports["intesn.rtl.common.ports"]
    assert [
        (a, b)
        for a, targets in imports.items()
        for b in targets
        if get_layer_index(b) > get_layer_index(a)
    ] == []


def test_imports_have_no_cycle(imports):
    assert set(TopologicalSorter(imports).static_order()) >= imports.keys()


def test_no_code_outside_the_tasks_compares_a_task_name(sources):
    modules = {
        name
        for name, tree in sources.items()
        for comparison in ast.walk(tree)
        if isinstance(comparison, ast.Compare)
        for node in ast.walk(comparison)
        if isinstance(node, ast.Constant) and node.value in TASKS
    }
    # This module recognises the paper's benchmark, to quote its figures.
    assert modules == {"intesn.platforms.reports.paper"}


def test_a_message_template_is_never_an_f_string(sources):
    """Braces in a user's text would be read as fields of the template."""
    template_indices = {"require": 1, "make_line_error": 1, "print_message": 0, "Message": 0}
    calls = [
        (f"{name}:{node.lineno}", node.args[template_indices.get(node.func.id, 0) :])
        for name, tree in sources.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        if node.func.id in template_indices or node.func.id.endswith(("Error", "Warning"))
        if node.func.id != "AmbiguityError"  # Its further arguments are readings.
    ]
    templates = [(location, arguments[0]) for location, arguments in calls if arguments[1:]]
    assert len(templates) > 3
    assert [location for location, node in templates if isinstance(node, ast.JoinedStr)] == []


@pytest.mark.parametrize("module", DOCUMENTED)
def test_a_documented_name_still_imports(module):
    for name in DOCUMENTED[module].split():
        scope = {}
        exec(f"from {module} import {name}", scope)
        assert scope[name] is pkgutil.resolve_name(f"{module}:{name}")


def run_with_libraries(libraries, program):
    """Run ``program`` in an interpreter that can import only ``libraries``; return its output."""
    guard = f"""
import sys

class ImportBlocker:
    def find_spec(name, path, target=None):
        if name.partition(".")[0] not in {{"intesn", *{libraries}, *sys.stdlib_module_names}}:
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, ImportBlocker)
sys.modules["numba"] = None
from intesn.cli import main
"""
    process = subprocess.run(
        [sys.executable, "-c", guard + program], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_help_needs_no_library():
    assert "predict" in run_with_libraries([], "main(['--help'])")


@pytest.mark.parametrize("name", ["classify-series", "regress-series", "forecast-trend", "recall"])
def test_the_driver_and_every_task_run_with_numpy_alone(name):
    released = json.loads((RELEASED / "format1.json").read_text("utf-8"))[name]
    files = [str(RELEASED / f"format1-{name}.npz"), str(RELEASED / released["data"])]
    table = "--csv" if name == "recall" else "--scores"
    program = (
        f"import intesn.driver; main(['eval', *{files}]); main(['predict', *{files}, '{table}'])"
    )
    score, header, rows = run_with_libraries(["numpy"], program).partition("case,")
    assert f"on {released['eval']['cases']} cases" in score
    assert header + rows == released["predict"]
