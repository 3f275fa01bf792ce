"""Calling a function in a subprocess, which runs alongside a tool and ends with the build."""

import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from intesn.errors import IntesnError
from intesn.platforms.flow.process import Job, Tool

T = TypeVar("T")


@dataclass
class BackgroundCall(Generic[T]):
    job: Job
    pickle_file: Path

    def wait_for_result(self) -> T:
        """Return the function's value, or raise its ``IntesnError``."""
        self.job.wait()
        result: T | IntesnError = pickle.loads(self.pickle_file.read_bytes())
        if isinstance(result, IntesnError):
            raise result
        return result

    def raise_if_failed(self) -> None:
        if self.job.process.poll() is not None:
            self.wait_for_result()


@contextmanager
def run_in_background(
    name: str, log: Path, function: Callable[..., T], *arguments: Any
) -> Iterator[BackgroundCall[T]]:
    pickle_file = log.with_suffix(".pickle")
    pickle_file.write_bytes(pickle.dumps((function, arguments)))
    search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    python = Tool(name, (sys.executable, "-m", __name__), environment={"PYTHONPATH": search_path})
    with python.start([pickle_file.name], log) as job:
        yield BackgroundCall(job, pickle_file)


def _run_pickled_call(pickle_file: Path) -> None:
    function, arguments = pickle.loads(pickle_file.read_bytes())
    try:
        result = function(*arguments)
    except IntesnError as error:
        result = error
    pickle_file.write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    _run_pickled_call(Path(sys.argv[1]))
