"""Running jobs on this machine's cores or on a Dask cluster."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import joblib

from intesn.errors import InputError

CONNECT_TIMEOUT_S = 10
Key = TypeVar("Key")
Result = TypeVar("Result")


@contextmanager
def use_dask_cluster(address: str | None) -> Iterator[None]:
    """Within the block, joblib sends its jobs to the Dask scheduler at ``address``, if any."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a cluster needs Dask: pip install 'dask[distributed]'") from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address} ({error}); start one with `dask scheduler`"
        ) from None
    with client, joblib.parallel_config(backend="dask", client=client):
        yield


def _call_with_key(
    key: Key, function: Callable[..., Result], *arguments: Any
) -> tuple[Key, Result]:
    return key, function(*arguments)


def iter_completed(
    function: Callable[..., Result], tasks: Mapping[Key, tuple[Any, ...]], job_count: int
) -> Iterator[tuple[Key, Result]]:
    """Yield each result as it completes, so that an interruption loses only the running tasks."""
    if tasks:
        calls = (joblib.delayed(_call_with_key)(key, function, *tasks[key]) for key in tasks)
        job_count = min(job_count, len(tasks))
        yield from joblib.Parallel(job_count, return_as="generator_unordered", batch_size=1)(calls)
