"""The driver, which runs a model on a board. It needs only numpy."""

from intesn.driver.backend import BoardBackend
from intesn.driver.boards import open_board

__all__ = ["BoardBackend", "open_board"]
