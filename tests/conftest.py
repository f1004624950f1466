import gc
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import sklearn.cluster  # noqa: F401  # loads the OpenMP library that is limited below
import torch
from hypothesis import settings
from threadpoolctl import threadpool_limits

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

# The test models are tiny, and threads only slow them down, here and in other processes.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
torch.set_num_threads(1)
threadpool_limits(1)
plt.switch_backend("agg")
TRACER = pytest.StashKey()


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session):
    """Measure coverage inside tests and fixtures only. In pytest's own work it is just a cost."""
    gc.freeze()  # or every full collection walks all the libraries and tests again
    session.stash[TRACER] = sys.gettrace()
    with tracing(None):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(request):
    with tracing(request.session.stash[TRACER]):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    long = pyfuncitem.get_closest_marker("untraced")
    with tracing(None if long else pyfuncitem.session.stash[TRACER]):
        return (yield)


@contextmanager
def tracing(tracer):
    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        yield
    finally:
        sys.settrace(before)


@pytest.fixture(autouse=True)
def _same_start_and_no_open_figures():
    torch.default_generator.manual_seed(0)  # untrained networks draw from the global generator
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SKMIPL_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SKMIPL_DATA does not name a folder of real data")
    return Path(folder)
