import numpy as np
import pytest


@pytest.fixture(scope="session")
def features(tmp_path_factory):
    """A folder with the bags s00 to s11, each of which holds its number."""
    folder = tmp_path_factory.mktemp("features")
    for number in range(12):
        np.save(folder / f"s{number:02}.npy", np.full((2, 3), float(number)))
    return folder
