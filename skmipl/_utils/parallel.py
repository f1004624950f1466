"""Run calls through joblib, so that a worker that dies costs only the call that killed it."""

import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from functools import partial
from typing import Any

from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed


def run_each(
    function: Callable[..., Any],
    common: Sequence[Any],
    calls: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
) -> Iterator[tuple[int, Any]]:
    """Yield ``i, function(common[i], *calls[i])`` as each ends, or ``i`` and its worker's death.

    ``common`` holds large arguments that many calls share, and that are sent to a cluster once.
    """
    if hasattr(backend := get_active_backend()[0], "client"):
        yield from _on_dask(backend, function, common, calls)
        return
    pending = {i: delayed(_numbered)(i, function, common[i], *c) for i, c in enumerate(calls)}
    parallel = Parallel(n_jobs, batch_size=1, return_as="generator_unordered")
    try:
        for number, result in parallel(list(pending.values())):
            del pending[number]
            yield number, result
    except BrokenExecutor:  # go on one by one, to find the cause
        for number, call in pending.items():
            try:
                yield from Parallel(n_jobs)([call])
            except BrokenExecutor as error:
                yield number, error


def _on_dask(
    backend: Any, function: Callable[..., Any], common: Sequence[Any], calls: Sequence[Any]
) -> Iterator[tuple[int, Any]]:
    """Go to the client, since joblib's Dask backend waits for ever on a task that was killed."""
    import cloudpickle
    from distributed import KilledWorker, as_completed

    client = backend.client
    with warnings.catch_warnings():
        # Scattered data would die with its worker. As a task, the scheduler can send it again.
        warnings.filterwarnings("ignore", "Sending large graph")
        distinct = {id(value): value for value in common}
        sent = {
            key: client.submit(pickle.loads, cloudpickle.dumps(value), pure=False)
            for key, value in distinct.items()
        }

    def run(numbers: Sequence[int]) -> Iterator[tuple[int, Any]]:
        options = {"pure": False} | backend.submit_kwargs
        tasks = {n: partial(_configured, get_config(), function, calls[n]) for n in numbers}
        futures = {
            client.submit(task, sent[id(common[n])], **options): n for n, task in tasks.items()
        }
        killed = []
        try:
            for future in as_completed(futures, loop=client.loop):
                try:
                    yield futures[future], future.result()
                except KilledWorker as error:
                    killed.append((futures[future], error))
        finally:
            client.cancel(list(futures))
        # Dask also blames the calls that were waiting on that worker, so try each alone.
        for number, cause in killed:
            yield from run([number]) if len(killed) > 1 else [(number, cause)]

    yield from run(range(len(calls)))


def _numbered(number: int, function: Callable[..., Any], *arguments: Any) -> tuple[int, Any]:
    return number, function(*arguments)


def _configured(config: dict[str, Any], function: Any, arguments: Any, first: Any) -> Any:
    with config_context(**config):
        return function(first, *arguments)
