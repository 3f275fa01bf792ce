"""Running the WebAssembly builds of Yosys and nextpnr that pip installs."""

import sys
from importlib import metadata

from intesn.cache import acquire_file_lock, get_cache_directory
from intesn.errors import BuildError
from intesn.platforms.flow.process import Progress, Tool


def prepare_yowasp_tool(package: str, program: str, progress: Progress) -> Tool:
    """Return a program of ``yowasp-PACKAGE``, after compiling it for this machine if necessary."""
    try:
        version = metadata.version(f"yowasp-{package}")
    except metadata.PackageNotFoundError:
        raise BuildError(f"this board needs {program}. Run: pip install yowasp-{package}") from None
    module, function = (name.replace("-", "_") for name in (f"yowasp_{package}", f"run_{program}"))
    code = f"import sys, {module}; sys.exit({module}.{function}(sys.argv[1:]))"
    # A killed run leaves its temporary files behind, so they go in the working directory.
    tool = Tool(program, (sys.executable, "-c", code), version, {"TMPDIR": "."})
    directory = get_cache_directory("tools")
    marker = directory / f"{program}-{version}-wasmtime-{metadata.version('wasmtime')}.ready"
    # YoWASP does not write its compiled copy atomically, so two first runs must not overlap.
    with acquire_file_lock(directory / f"{program}.lock", program, progress):
        if not marker.exists():
            progress(f"Preparing {program} for this machine, once")
            with tool.start(["--help"], directory / f"{program}.log") as job:
                job.process.wait()
            marker.touch()
    return tool
