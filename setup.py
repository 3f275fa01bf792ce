"""Package discovery, which pyproject.toml cannot express for several source roots."""

from setuptools import find_packages, setup

SIBLINGS = ["rtl", "sim", "platforms"]
ROOTS = {"intesn": "src/intesn"} | {f"intesn.{name}": name for name in SIBLINGS}

# The links to the siblings in src/intesn/ are plain files in a Windows checkout.
subpackages = {f"{root}.{name}" for root, path in ROOTS.items() for name in find_packages(path)}
setup(package_dir=ROOTS, packages=sorted({*ROOTS, *subpackages}))
