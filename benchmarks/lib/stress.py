"""Small sets that each break one habit of the benchmarks. Instances are Gaussian clusters."""

import numpy as np
from sklearn.utils import Bunch

from skmipl import Bags
from skmipl.datasets import make_candidates
from skmipl.model_selection import CandidateShuffleSplit

N_CLASSES, N_FEATURES, N_TEST = 5, 16, 300


def usual_size(rng):
    return rng.integers(15, 31)


def a_few(label, size, rng):
    return [label] * max(1, round(0.15 * size))


def or_none(label, size, rng):
    return a_few(label, size, rng) if label else []


def or_two_kinds(label, size, rng):
    """Class 0 is the instances of classes 1 and 2 together."""
    return [kind for kind in ([label] if label else [1, 2]) for _ in range(rng.integers(1, 5))]


CASES = {
    "2 to 2,000 instances": {"size": lambda rng: round(2 * 1000 ** rng.random())},
    "one positive in 500": {"size": lambda rng: 500, "kinds": lambda label, *_: [label], "gap": 3},
    "all positive": {"kinds": lambda label, size, rng: [label] * size, "gap": 0.25},
    "classes 20 to 1": {"shares": np.geomspace(20, 1, N_CLASSES), "n_train": 400},
    "companion labels": {"companions": True},
    "a class by absence": {"kinds": or_none},
    "a class by two kinds": {"kinds": or_two_kinds},
    "10 bags a class": {"n_train": 10 * N_CLASSES},
    "exact labels": {"r": 0},
}


def stress_task(case, seed):
    return make_task(np.random.default_rng(seed), **CASES[case])


def make_task(
    rng,
    size=usual_size,
    kinds=a_few,
    gap=0.9,
    shares=(1,) * N_CLASSES,
    n_train=200,
    companions=False,
    r=1,
):
    """Draw each kind of positive instance from two clusters, and background from ten."""
    centres = gap * rng.normal(size=(N_CLASSES + 5, 2, N_FEATURES))
    n_bags = n_train + N_TEST
    target = np.searchsorted(np.cumsum(shares) / np.sum(shares), (np.arange(n_bags) + 0.5) / n_bags)
    bags = []
    for label in target:
        n = size(rng)
        positive = kinds(label, n, rng)
        drawn = np.r_[positive, rng.integers(N_CLASSES, N_CLASSES + 5, n - len(positive))].astype(
            int
        )
        bags.append(
            np.float32(centres[drawn, rng.integers(2, size=n)] + rng.normal(size=(n, N_FEATURES)))
        )
    state = int(rng.integers(2**31))
    if companions:
        chances = 0.1 + 0.6 * np.roll(np.eye(N_CLASSES), 1, axis=1)
        candidates = make_candidates(
            target, "conditional", probabilities=chances, random_state=state
        )
    else:
        candidates = make_candidates(target, r=r, random_state=state)
    splitter = CandidateShuffleSplit(2, test_size=N_TEST / n_bags, random_state=state)
    splits = list(splitter.split(target, candidates))
    return Bunch(data=Bags(bags), candidates=candidates, target=target, splits=splits, paper=())
