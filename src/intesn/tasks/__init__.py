"""A module for each task: its targets, its training, its decoding and its scoring.

A board runs these modules with numpy alone, so they import ``intesn.training`` only inside the
methods that train.
"""

from importlib import import_module

from intesn.errors import check_choice
from intesn.network.settings import TASKS
from intesn.tasks.base import Task

__all__ = ["Task", "get_task"]


def get_task(name: str) -> Task:
    check_choice("task", name, list(TASKS))
    task: Task = import_module(f"{__name__}.{name}").TASK
    return task
