"""The tables of docs/results.md: which estimators meet which tasks, on how many splits."""

from dataclasses import dataclass


@dataclass
class Suite:
    estimators: dict[str, str]  # column title -> expression
    tasks: list[str]
    n_splits: int


def each_r(*names, rs=(1, 2, 3)):
    return [f"{name} r={r}" for name in names for r in rs]


ELIMIPL = "ELIMIPLClassifier()"

SUITES = {
    "elimipl": Suite(
        {"`ELIMIPLClassifier()`": ELIMIPL},
        each_r("MNIST", "FMNIST", "Birdsong", "BirdsongDisjoint", "SIVAL6"),
        n_splits=5,
    ),
    "elimipl-paper": Suite(
        {"`from_paper`": "ELIMIPLClassifier.from_paper(*paper)", "Defaults": ELIMIPL},
        ["SIVAL6 r=1", "Birdsong r=1", "Birdsong r=3", "FMNIST r=1", "MNIST r=1"],
        n_splits=1,
    ),
}
