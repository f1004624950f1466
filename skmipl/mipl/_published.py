"""The data sets of the MIPL papers, and the settings that the papers have in common."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeVar, cast

from skmipl._utils.rules import Rule, published_name

_Estimator = TypeVar("_Estimator")

_SYNTHETIC_SETS = ("MNIST", "FMNIST", "Birdsong", "SIVAL")
_CRC_SETS = ("CRC", "C-Row", "C-SBN", "C-KMeans", "C-SIFT", "C-R34-9", "C-R34-16", "C-R34-25")


@dataclass(frozen=True)
class Cell:
    """A data set and a number of false candidates, as in the papers' tables."""

    dataset: str
    r: int

    @classmethod
    def named(cls, dataset: str, r: int | None) -> Self:
        """Check a user's spelling of a cell."""
        short = re.sub("(?i)[-_]mipl$", "", str(dataset))
        name = published_name(short, (*_SYNTHETIC_SETS, *_CRC_SETS))
        allowed = Rule("1, 2, 3 or None", lambda v: v in (1, 2, 3, None))
        if name in _CRC_SETS:
            allowed = Rule("None, as CRC has real candidates", lambda v: v is None)
        allowed.check("r", r, "from_paper")
        return cls(name, int(r or 1))

    @property
    def images(self) -> bool:
        """Whether the instances are images."""
        return self.dataset in ("MNIST", "FMNIST")

    @property
    def crc(self) -> bool:
        """Whether the data set is CRC, under any bag generator."""
        return self.dataset in _CRC_SETS

    def look_up(self, table: Mapping[str, Sequence[Any]], default: Any = None) -> Any:
        """Return this cell of a table that has a row per data set and an entry per ``r``."""
        row = table.get(self.dataset, table.get("CRC") if self.crc else None)
        return default if row is None else row[self.r - 1]


class FromPaper(Protocol):
    """The type of ``from_paper`` on a class."""

    def __get__(self, instance: Any, owner: type[_Estimator]) -> Callable[..., _Estimator]: ...


def from_published(settings: Callable[[Cell], dict[str, Any]]) -> FromPaper:
    """Return the class method ``from_paper``, given a paper's settings for each cell."""

    def from_paper(cls: Any, dataset: str, r: int | None = None, **overrides: Any) -> Any:
        """Return the estimator with its authors' published settings.

        The neural methods standardise the data, since the published rates need inputs of about
        that scale. MIPLGP does not, and expects pixels from 0 to 1. The manual lists the values
        that we had to choose.

        Parameters
        ----------
        dataset : str
            "MNIST", "FMNIST", "Birdsong", "SIVAL", or "CRC", which may also be named by its
            bag generator: "C-Row", "C-SBN", "C-KMeans", "C-SIFT", or "C-R34-9", -16 or -25.
        r : {1, 2, 3}, default=None
            The number of false candidates, 1 unless given. CRC takes none.
        **overrides : dict
            Parameters to set differently, such as ``random_state``.

        Returns
        -------
        estimator
            An unfitted estimator.
        """
        return cls(**settings(Cell.named(dataset, r))).set_params(**overrides)

    return cast(FromPaper, classmethod(from_paper))


def neural_settings() -> dict[str, Any]:
    """Return what all the authors' neural programs have in common."""
    return {
        "dropout": 0.5,
        "instance_dropout": 0.0,
        "augmentation": None,
        "optimizer": "nesterov",
        "weight_decay": 1e-4,
    }


def attention_settings(cell: Cell) -> dict[str, Any]:
    """Return the network and schedule of DEMIPL's program and its successors."""
    return neural_settings() | {
        "encoder": "lenet" if cell.images else "linear",
        "standardize": "pixels" if cell.dataset == "FMNIST" else True,
        "embedding_dim": 512 if cell.crc else 128,
        "attention_network": "tied",
        "attention_dim": 128,
        "head": "bounded",
        "max_epochs": 100,
        "batch_size": 1,
        "lr_schedule": "cosine",
    }
