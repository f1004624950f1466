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
        numbers = {
            client.submit(
                partial(_configured, get_config(), function, call),
                sent[id(common[number])],
                **{"pure": False} | backend.submit_kwargs,
            ): number
            for number, call in enumerate(calls)
        }
    try:
        for future in as_completed(numbers, loop=client.loop):
            try:
                yield numbers[future], future.result()
            except KilledWorker as error:
                yield numbers[future], error
    finally:
        client.cancel(list(numbers))


def _numbered(number: int, function: Callable[..., Any], *arguments: Any) -> tuple[int, Any]:
    return number, function(*arguments)


def _configured(config: dict[str, Any], function: Any, arguments: Any, first: Any) -> Any:
    with config_context(**config):
        return function(first, *arguments)
