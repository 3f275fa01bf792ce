"""Running a tool so that its output goes to a log and it never outlives its caller."""

import os
import re
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from intesn.errors import BuildError

Progress = Callable[[str], None]
PollCallback = Callable[[], None]

POLL_INTERVAL_S = 0.2
# The tool shares a process group with a shell that waits for our end of a pipe to close, and then
# kills the group. The kernel closes the pipe however this process ends, even by SIGKILL.
_WATCHDOG_SCRIPT = 'exec 3<&0 </dev/null; (read _ <&3; kill -9 0) & exec "$@" 3<&-'
_WATCHDOG = ("/bin/sh", "-c", _WATCHDOG_SCRIPT, "sh") if os.name == "posix" else ()
_ERROR_LINE = re.compile(r"^(?:\S*\s?)?(?:ERROR|E:|\w*Error:).*", re.MULTILINE)


class ToolError(BuildError):
    """A tool exited with an error status, and was not killed."""


@dataclass(frozen=True)
class Tool:
    name: str
    command: tuple[str, ...]
    version: str = ""
    environment: Mapping[str, str] = field(default_factory=dict)

    @contextmanager
    def start(self, arguments: Sequence[str | Path], log: Path) -> Iterator["Job"]:
        """Start in the directory of ``log``. Leaving the block kills the tool and its children."""
        with log.open("wb") as output:
            process = subprocess.Popen(
                [*_WATCHDOG, *self.command, *arguments],
                cwd=log.parent,
                env={**os.environ, **self.environment},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        with process:
            try:
                yield Job(self.name, process, log)
            finally:
                process.kill()

    def run(self, arguments: Sequence[str | Path], log: Path, *polls: PollCallback) -> str:
        """Run to completion, and return the tool's output."""
        with self.start(arguments, log) as job:
            return job.wait(*polls)


@dataclass(frozen=True)
class Job:
    name: str
    process: "subprocess.Popen[bytes]"
    log: Path

    def read_log(self) -> str:
        return self.log.read_text(encoding="utf-8", errors="replace")

    def wait(self, *polls: PollCallback) -> str:
        """Return the tool's output. ``polls`` are called while it runs, and may raise."""
        while self.process.returncode is None:
            for poll in polls:
                poll()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(POLL_INTERVAL_S)
        status, output = self.process.returncode, self.read_log()
        # A wrapper script reports a killed child as 128 plus the signal number.
        signal_number = -status if status < 0 else status - 128
        if signal_number in signal.valid_signals() and signal_number != signal.SIGABRT:
            raise BuildError(
                f"{self.name} was killed by signal {signal_number}. Check that the machine has "
                f"free memory and disk, then build again. Its log is {self.log}"
            )
        if status:
            lines = _ERROR_LINE.findall(output) or output.strip().splitlines()[-1:] or ["no output"]
            raise ToolError(
                f"{self.name} failed with status {status} ({lines[0].strip()[:300]}). "
                f"Read its log, {self.log}"
            )
        return output
