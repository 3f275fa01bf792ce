"""What a user installs is the whole product and nothing else."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE_PATHS = {
    "src/intesn": "intesn",
    **{name: f"intesn/{name}" for name in ("rtl", "sim", "platforms")},
}


def test_the_wheel_holds_every_file_of_the_product(tmp_path):
    tree = tmp_path / "tree"
    for name in PACKAGE_PATHS:
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, tree / name, symlinks=True, ignore=ignored)
    for name in "pyproject.toml", "setup.py", "README.md", "LICENSE", "build_fpga.py":
        shutil.copy(ROOT / name, tree)
    expected = {"build_fpga.py"} | {
        f"{package_path}/{file.relative_to(tree / name).as_posix()}"
        for name, package_path in PACKAGE_PATHS.items()
        for file in (tree / name).rglob("*")
        if file.is_file()
    }
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "-w", tmp_path]
    subprocess.run([sys.executable, "-m", "pip", "wheel", *options, tree], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
