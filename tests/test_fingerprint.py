import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse, stats
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import Callback

from skmipl import Bags, PRODENClassifier
from skmipl._migrations._hashes import old_hashes
from skmipl._utils.fingerprint import fingerprint


def linear():
    torch.manual_seed(0)
    return torch.nn.Linear(2, 2)


def layers(names):
    made = {"a": torch.nn.ReLU(), "b": torch.nn.Tanh()}
    network = torch.nn.Sequential()
    for name in names:
        network.add_module(name, made[name])
    return network


class Slotted:
    __slots__ = ("amount",)

    def __init__(self, amount):
        self.amount = amount

    def shift(self, x):
        return x + self.amount


class Holder(Callback):
    def __init__(self, every):
        self.every, self.lock = every, threading.Lock()


def closure(amount):
    lock, module = threading.Lock(), np
    return lambda x: module.add(x, amount) if lock else x


def recursive(depth):
    def descend(n):
        return n if n > depth else descend(n + 1)

    return descend


MAKERS = {
    "frozen weights": lambda n: linear().requires_grad_(bool(n)),
    "precision": lambda n: linear().to([torch.float32, torch.float64][n]),
    "order of layers": lambda n: layers(["ab", "ba"][n]),
    "torch generator": lambda n: torch.Generator().manual_seed(n),
    "global constant": lambda n: eval("lambda x: x + amount", {"amount": n}),
    "slots": Slotted,
    "bound method": lambda n: Slotted(n).shift,
    "fitted part": lambda n: FrozenEstimator(StandardScaler().fit([[0], [1 + n]])),
    "output setting": lambda n: StandardScaler().set_output(transform=["default", "pandas"][n]),
    "index": lambda n: pd.Series([1, 2], index=[n, 5]),
    "column names": lambda n: Bags([pd.DataFrame({"ab"[n]: [1.0]})]),
    "shape of objects": lambda n: np.full([(1, 2), (2, 1)][n], None),
    "callback with a lock": Holder,
    "closure with a lock and a module": closure,
    "function that calls itself": recursive,
    "distribution": lambda n: stats.uniform(n, 1),
    "sparse matrix": lambda n: sparse.csr_array([[1, n]]),
    "class": lambda n: [torch.optim.SGD, torch.optim.Adam][n],
    "partial": lambda n: partial(torch.add, other=n),
    "NumPy generator": np.random.default_rng,
    "set": lambda n: {"a", "bc"[n]},
    "border between bags": lambda n: Bags(np.split(np.ones((3, 1)), [1 + n])),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_whatever_changes_a_fit_changes_the_fingerprint(make):
    assert fingerprint(make(0)) == fingerprint(make(0)) != fingerprint(make(1))


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_the_hash_of_older_files_tells_them_apart_too(make):
    assert old_hashes(make(0)) == old_hashes(make(0))
    assert old_hashes(make(0)) != old_hashes(make(1))


def test_what_changes_no_fit_leaves_it_alone():
    shared, values = (1, 2), np.arange(6.0).reshape(2, 3)
    assert fingerprint([shared, shared]) == fingerprint([shared, tuple(range(1, 3))])
    assert fingerprint(frozenset([0, 8])) == fingerprint(frozenset([8, 0]))  # these collide
    assert fingerprint(Bags([values])) == fingerprint(Bags([np.asfortranarray(values)]))
    elsewhere = PRODENClassifier(device="cuda", verbose=1, batch_size=np.int64(128))
    assert fingerprint(elsewhere) == fingerprint(PRODENClassifier())


def test_the_outline_is_the_hash_that_older_files_hold():
    value = [{"a": 1.5}, np.arange(3.0), Bags([np.ones((2, 2))]), StandardScaler(with_std=False)]
    assert old_hashes(value)[0] == "2577c6dcd303"
