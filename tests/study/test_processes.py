"""The command among other processes: its own workers, and a cluster."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
from studies import RIDGE, contents, proba_in, read, read_json, skmipl

import skmipl as package

ENVIRONMENT = {"PYTHONPATH": str(Path(package.__file__).parents[1])}
# Waits for ever in the first part that it is given, and says which process does.
STUCK = """
import os, pathlib, time
from skmipl.study._scoring import Scoring
def of_block(self, block):
    pathlib.Path(f"{os.getpid()}.stuck").touch()
    time.sleep(600)
Scoring.of_block = of_block
"""


def start(stack, *words, cwd=None):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(
        [sys.executable, *words], env=os.environ | ENVIRONMENT, cwd=cwd, **quiet
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_command_leaves_no_worker_no_lock_and_no_results(capsys):
    program = """if True:
        import os, pathlib, time
        from skmipl._command import main
        from skmipl.study import _scoring
        def stuck(job, bags):
            pathlib.Path(f"{os.getpid()}.stuck").touch()
            time.sleep(600)
        _scoring._score_part = stuck
        main("predict run new --out p --jobs 2".split())
    """
    with ExitStack() as stack:
        command = start(stack, "-c", program)
        (marker,) = wait_for(lambda: list(Path().glob("*.stuck")))
        workers = psutil.Process(command.pid).children(recursive=True)
        assert int(marker.stem) in [worker.pid for worker in workers]
        assert skmipl("predict run new --out p") == 2
        assert "Another run is writing" in capsys.readouterr().err
        command.kill()
        wait_for(lambda: all(map(has_ended, workers)))
    assert not Path("p/predictions.csv").exists()
    assert skmipl("predict run new --out p") == 0
    assert sorted(contents("p")) == [".skmipl-predict.json", "predictions.csv"]


def test_the_commands_on_a_cluster_that_loses_a_worker(monkeypatch, tmp_path):
    Path("stuck.py").write_text(STUCK)
    dask, local = ("-m", "dask"), ("--host", "127.0.0.1", "--no-dashboard")
    worker = (
        *dask,
        "worker",
        "--scheduler-file",
        tmp_path / "dask.json",
        *local,
        "--no-nanny",
        "--nthreads",
        "1",
    )
    worker += "--dashboard-address", "127.0.0.1:0", "--local-directory", str(tmp_path)
    monkeypatch.setattr("skmipl.study._scoring._MOST_BAGS", 3)
    with ExitStack() as stack, ThreadPoolExecutor(1) as thread:
        ports = "--port", "0", "--dashboard-address", "127.0.0.1:0"
        start(stack, *dask, "scheduler", "--scheduler-file", tmp_path / "dask.json", *local, *ports)
        doomed = start(stack, *worker, "--preload", "stuck.py")
        wait_for(lambda: Path("dask.json").exists() and Path("dask.json").read_text().endswith("}"))
        on_cluster = f"--scheduler {read_json('dask.json')['address']}"

        def lose_a_worker():
            wait_for(lambda: list(Path().glob("*.stuck")))
            doomed.kill()
            return start(stack, *worker, cwd="f")  # no path may depend on where it runs

        replacement = thread.submit(lose_a_worker)
        assert skmipl(f"predict default new --out p --geojson {on_cluster}") == 0
        assert replacement.result().poll() is None
        assert skmipl(f"fit f --labels f.csv --out out {RIDGE} {on_cluster}") == 0
        assert skmipl(f"evaluate out new --labels new.csv --out e {on_cluster}") == 0
    assert skmipl("predict default new --out here --geojson") == 0
    assert contents("p") == contents("here")
    there, here = (proba_in(read(f"{run}/cross_validation.csv")) for run in ("out", "run"))
    np.testing.assert_allclose(there, here, atol=1e-6)
    assert read_json("e/metrics.json")["accuracy"]["value"] > 0.9
