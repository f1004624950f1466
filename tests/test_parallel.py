import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import joblib
import numpy as np
import psutil
import pytest
from distributed import Client
from sklearn.model_selection import cross_validate

from skmipl import AutoMIPLClassifier
from skmipl._utils import parallel
from skmipl._utils.parallel import run_each, showing_progress
from skmipl.model_selection import CandidateKFold


def test_the_default_classifier_inside_a_search_does_not_wait_for_ever_on_a_cluster():
    bags, candidates = np.random.default_rng(0).random((18, 2, 1, 4, 4)), np.arange(18) % 2
    # Images that its summaries cannot tell apart make it train networks.
    model = AutoMIPLClassifier(max_epochs=1, cv=2, n_jobs=-1, device="cpu", random_state=0)
    local = {"processes": False, "dashboard_address": None, "threads_per_worker": 1}
    with Client(n_workers=2, **local), joblib.parallel_config(backend="dask"):
        options = {"cv": CandidateKFold(3), "n_jobs": -1, "return_estimator": True}
        found = cross_validate(model, bags, candidates, **options, error_score="raise")
    assert [len(fit.estimators_["network"]) for fit in found["estimator"]] == [2, 2, 2]


def test_the_multiprocessing_backend_works_and_warnings_come_back():
    def work(offset, number):
        warnings.warn(f"call {number}", stacklevel=1)
        inner = dict(run_each(lambda _: os.getpid(), [0, 0], [(), ()], n_jobs=2))
        return offset + number, set(inner.values()) == {os.getpid()}, os.getpid()

    with joblib.parallel_config("multiprocessing"), pytest.warns(match="call") as caught:
        found = dict(run_each(work, [10, 20], [(1,), (2,)], n_jobs=2))
    assert [found[n][:2] for n in (0, 1)] == [(11, True), (22, True)]
    assert found[0][2] != os.getpid()
    assert sorted(str(warning.message) for warning in caught) == ["call 1", "call 2"]


def test_bars_appear_only_where_they_are_wanted(capsys, monkeypatch):
    monkeypatch.setattr(parallel, "_PATIENCE", 0)
    assert dict(run_each(abs, [-1], [()], None, "Folds")) == {0: 1}
    assert not capsys.readouterr().err
    with showing_progress():
        assert dict(run_each(abs, [-1], [()], None, "Folds")) == {0: 1}
    assert "Folds" in capsys.readouterr().err


def test_no_worker_outlives_a_parent_that_is_killed():
    program = (
        "import time; from skmipl._utils.parallel import run_each\n"
        "for _ in run_each(time.sleep, [0, 600], [(), ()], 2): print(flush=True)"
    )
    line, root = [sys.executable, "-c", program], Path(__file__).parents[1]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, cwd=root) as run:
        run.stdout.readline()
        workers = psutil.Process(run.pid).children(recursive=True)
        run.kill()
    assert len(workers) >= 2

    def is_alive(worker):
        return worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE

    for _ in range(600):
        if not (alive := list(filter(is_alive, workers))):
            break
        time.sleep(0.1)
    for worker in alive:
        worker.kill()
    assert not alive
