import os
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

# The test models are tiny, and threads only slow them down.
torch.set_num_threads(1)
plt.switch_backend("agg")


@pytest.fixture(autouse=True)
def _same_start_and_no_open_figures():
    torch.manual_seed(0)  # untrained networks draw from the global generator
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SKMIPL_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SKMIPL_DATA does not name a folder of real data")
    return Path(folder)
