"""All parallel work and progress bars. A worker that dies costs only the call that killed it."""

import os
import pickle
import platform
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import joblib
from joblib.parallel import LokyBackend, MultiprocessingBackend, get_active_backend
from sklearn import config_context, get_config

from skmipl._utils.messages import _SPELLING, spelling_options, warn

_Item = TypeVar("_Item")
_Outcomes = Iterator[tuple[int, Any]]

_SHOWS_PROGRESS = ContextVar("shows_progress", default=False)
_PATIENCE = 2  # seconds before a bar appears
# The number of the call that is running, and how many run at once. They share the GPUs by it.
JOB = ContextVar("job", default=(_ALONE := (0, 1)))


@contextmanager
def showing_progress(shown: bool = True) -> Iterator[None]:
    """Let the long loops of the block show a bar, or keep them from it."""
    token = _SHOWS_PROGRESS.set(shown)
    try:
        yield
    finally:
        _SHOWS_PROGRESS.reset(token)


def progress(items: Iterable[_Item], title: str | None, **options: Any) -> Iterable[_Item]:
    """Show a bar once a loop has lasted, if bars are wanted. The options are those of tqdm."""
    if title is None or not _SHOWS_PROGRESS.get():
        return items
    from tqdm.auto import tqdm

    return tqdm(items, title, **{"delay": _PATIENCE, "leave": False} | options)


def run_each(
    function: Callable[..., Any],
    common: Sequence[Any],
    calls: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    title: str | None = None,
) -> _Outcomes:
    """Yield ``i, function(common[i], *calls[i])`` as each ends, or ``i`` and its worker's death.

    ``common`` holds large arguments that many calls share, and that are sent to a cluster once.
    The warnings of other processes are repeated in this one. Inside a worker the calls run one
    after another: waiting there for other workers could take the last of them.
    """
    on_dask = hasattr(backend := get_active_backend()[0], "client")
    in_worker = JOB.get() is not _ALONE or (_is_dask_worker() if on_dask else backend.nesting_level)
    if in_worker or ((at_once := joblib.effective_n_jobs(n_jobs)) == 1 and not on_dask):
        outcomes: _Outcomes = ((n, function(common[n], *call)) for n, call in enumerate(calls))
    else:
        context = get_config(), list(warnings.filters), _SPELLING.get(), _process()
        tasks = [_Task(function, call, (n, at_once), *context) for n, call in enumerate(calls)]
        run = _on_dask if on_dask else _on_joblib
        outcomes = _with_warnings(run(backend, tasks, common, at_once))
    yield from progress(outcomes, title, total=len(calls))


@dataclass
class _Task:
    """A call, with the settings of the process that asked for it."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    job: tuple[int, int]
    config: dict[str, Any]
    filters: list[Any]
    spelling: Callable[[str, Any], str]
    caller: tuple[str, int]

    def __call__(self, first: Any) -> tuple[int, tuple[Any, list[Any]]]:
        token = JOB.set(self.job)
        try:
            with config_context(**self.config), spelling_options(self.spelling):
                if _process() == self.caller:
                    return self.job[0], (self.function(first, *self.arguments), [])
                with warnings.catch_warnings(record=True) as caught:
                    warnings.filters[:] = self.filters  # type: ignore[index]
                    result = self.function(first, *self.arguments)
            return self.job[0], (result, [(str(w.message), w.category) for w in caught])
        finally:
            JOB.reset(token)


def _process() -> tuple[str, int]:
    return platform.node(), os.getpid()


def _with_warnings(outcomes: _Outcomes) -> _Outcomes:
    for number, outcome in outcomes:
        result, caught = (outcome, []) if isinstance(outcome, Exception) else outcome
        for message, category in caught:
            warn(message, category)
        yield number, result


def _on_joblib(backend: Any, tasks: list[_Task], common: Any, n_jobs: int) -> _Outcomes:
    options: dict[str, Any] = {"n_jobs": n_jobs, "batch_size": 1}
    # Forked workers can use neither CUDA nor the threads of torch, and their pool sees no death.
    if isinstance(backend, MultiprocessingBackend):
        options["backend"] = backend = LokyBackend(nesting_level=0)
    if isinstance(backend, LokyBackend):
        options |= {"initializer": _end_with, "initargs": (os.getpid(),)}
    if backend.supports_return_generator:
        options["return_as"] = "generator_unordered"
    pending = {n: joblib.delayed(task)(common[n]) for n, task in enumerate(tasks)}
    try:
        for number, outcome in joblib.Parallel(**options)(list(pending.values())):
            del pending[number]
            yield number, outcome
    except BrokenExecutor:  # go on one by one, to find the cause
        for number, call in pending.items():
            try:
                yield from joblib.Parallel(**options)([call])
            except BrokenExecutor as error:
                yield number, error


def _end_with(parent: int) -> None:  # pragma: no cover (it runs in workers)
    """End this worker once its parent is gone, which SIGKILL gives no time to arrange."""
    import psutil

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _is_dask_worker() -> bool:
    from distributed import get_worker

    try:
        return get_worker() is not None
    except ValueError:
        return False


def _on_dask(backend: Any, tasks: list[_Task], common: Any, n_jobs: int) -> _Outcomes:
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

    def run(numbers: Sequence[int]) -> _Outcomes:
        options = {"pure": False} | backend.submit_kwargs
        futures = {
            client.submit(tasks[n].__call__, sent[id(common[n])], **options): n for n in numbers
        }
        killed = []
        try:
            for future in as_completed(futures, loop=client.loop):
                try:
                    yield future.result()
                except KilledWorker as error:
                    killed.append((futures[future], error))
        finally:
            client.cancel(list(futures))
        # Dask also blames the calls that were waiting on that worker, so try each alone.
        for number, cause in killed:
            yield from run([number]) if len(killed) > 1 else [(number, cause)]

    yield from run(range(len(tasks)))
