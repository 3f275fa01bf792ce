"""The interface between ``build`` and a set of tools."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from intesn.hardware.design import Design
from intesn.platforms.boards import Board
from intesn.platforms.boards.sensor_top import SensorTop
from intesn.platforms.flow.process import PollCallback, Progress
from intesn.platforms.reports import Report


@dataclass
class Flow(ABC):
    """Builds for one board. A ``sensor`` replaces the top level that connects a host."""

    board: Board
    progress: Progress
    synth_only: bool = False
    seed: int = 0
    sensor: SensorTop | None = None

    @abstractmethod
    def find_tool_versions(self) -> dict[str, str]:
        """Locate the tools, or raise ``BuildError``. Their versions are part of the cache key."""

    @abstractmethod
    def run(self, design: Design, clock_mhz: float, directory: Path, poll: PollCallback) -> Report:
        """Build at one clock. Write a bitstream only if timing is met and every check passes."""

    @abstractmethod
    def list_outputs(self, directory: Path) -> list[Path]:
        """Return the files of ``run`` that the user receives."""

    def describe_manual_step(self, output_directory: Path) -> str | None:
        """Describe what the user must still do to get a bitstream, if a tool is absent."""
        return None
