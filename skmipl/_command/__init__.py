"""The skmipl command: arguments in, one public call, and its messages out."""

import atexit
import gc
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from skmipl._command.arguments import COMMANDS, make_parser, spell
from skmipl._utils.messages import spelling_options


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    if argv is None:  # this process is the command
        # The libraries make a million lasting objects. Walking them again and again, and once
        # more at the exit, would take a fifth of a short run.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    options = vars(make_parser().parse_args(argv))
    command, scheduler = options.pop("command"), options.pop("scheduler")
    if scheduler and options["n_jobs"] is None:
        options["n_jobs"] = -1
    with spelling_options(partial(spell, command)), _printing_warnings(), _ending_tidily():
        try:
            with _on_cluster(scheduler):
                return COMMANDS[command][1].run(**options)
        except (ValueError, OSError, ImportError) as error:
            print(f"skmipl: error: {error}", file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            print("skmipl: interrupted.", file=sys.stderr)
            return 130


@contextmanager
def _printing_warnings() -> Iterator[None]:
    shown = set()

    def show(message: Warning | str, *details: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            print(f"skmipl: warning: {message}", file=sys.stderr)

    with warnings.catch_warnings(action="always", category=UserWarning):
        warnings.showwarning = show  # type: ignore[assignment]
        yield


@contextmanager
def _ending_tidily() -> Iterator[None]:
    """Take a request to end, as a job queue sends it, for Ctrl-C."""
    if is_main := threading.current_thread() is threading.main_thread():
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        if is_main:
            signal.signal(signal.SIGTERM, before)


@contextmanager
def _on_cluster(scheduler: str | None) -> Iterator[None]:
    if scheduler is None:
        yield
        return
    import joblib

    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError(f"--scheduler needs Dask: pip install distributed ({error}).") from error
    try:
        client = Client(scheduler)
    except (OSError, ValueError) as error:
        raise OSError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    with client, joblib.parallel_config(backend="dask"):
        yield
