"""Find the checkpoints of format 1, which had other names."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from skmipl._migrations import lineage
from skmipl._migrations._hashes import old_hashes, old_parameters
from skmipl._utils.messages import warn
from skmipl.bags._rows import wrap_rows
from skmipl.exceptions import SetupWarning

# What from_paper gives now, and what it gave before, where None stands for nothing. Those that
# name their optimiser trained otherwise then.
_CORRECTED: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "CDLClassifier": ({"batch_size": 13, "optimizer": "nesterov"}, {"batch_size": 1}),
    "FastMIPLClassifier": ({"start": "unscaled", "optimizer": "nesterov"}, {"start": None}),
    "MIPLGP": ({"center_classes": False}, {"center_classes": None}),
    "ProMIPLClassifier": ({"standardize_generator": False}, {"standardize_generator": None}),
    "RGMILClassifier": ({"cumulative": False}, {"cumulative": None}),
    "VALENClassifier": ({"warm_inference": True, "optimizer": "sgd"}, {"warm_inference": None}),
}
_SCALED_BEFORE = {True: False, "pixels": True}  # by from_paper, on MNIST and on FMNIST


def earlier_checkpoints(
    folder: Path, estimator: Any, identity: tuple[Any, ...]
) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield the files that an earlier release may have written for a fit, and settings to keep."""
    name = type(estimator).__name__
    if not any(len(path.stem) < len(name) + 32 for path in folder.glob(f"{name}-*.pt")):
        return  # which saves a pass over the data
    if (bags := vars(identity[0].bags).get("_summarized")) and bags._matrix() is None:
        table = np.array([_summary(bag, estimator._reduction_) for bag in bags])
        sets = (replace(s, bags=wrap_rows(table)[s.bags._starts]) for s in identity[:2])
        identity = (*sets, *identity[2:])
    if len(identity) > 2 and estimator.classes is None and estimator._column_names_:
        # The names that a matrix remembers did not become the classes then.
        identity = (*identity[:2], list(range(len(estimator.classes_))), *identity[3:])

    def files(parameters: dict[str, Any]) -> list[Path]:
        paths = [folder / f"{name}-{hashed}.pt" for hashed in old_hashes([parameters, identity])]
        return [path for path in paths if path.exists()]

    given = {k: v for k, v in old_parameters(estimator).items() if k != "device"}
    if "MIPLGP" in lineage(type(estimator)) and given.get("lr") == 0.1:  # then the default
        del given["lr"]
    is_published_on_images = (given.get("encoder"), given.get("optimizer")) == ("lenet", "nesterov")
    scaled = given.get("standardize", True) if is_published_on_images else None
    rescaled = [{"standardize": _SCALED_BEFORE[scaled]}] if scaled else []
    corrections = [({}, {}), *filter(None, map(_CORRECTED.get, lineage(type(estimator))))]
    for kept, (now, before) in product([{}, *rescaled], corrections):
        if all(given.get(key) == value for key, value in now.items()):
            undone = {k: v for k, v in (given | before).items() if k not in before or v is not None}
            taken = [f"{key}={now[key]!r}" for key in before if "optimizer" in now]
            taken += [f"{key}={scaled!r}" for key in kept]
            if (undone := undone | kept).get("standardize") is True:  # the default had no part
                del undone["standardize"]
            for path in files(undone):
                if taken:
                    warn(
                        f"{path} was begun before from_paper took {', '.join(taken)}. The fit goes "
                        "on from it. For the corrected method, delete it.",
                        SetupWarning,
                    )
                yield path, kept


def _summary(bag: np.ndarray, reduction: str) -> np.ndarray:
    """Reduce a bag as format 1 did, to the last bit."""
    if reduction == "mean":
        return np.add.reduceat(bag, [0], dtype=np.float64)[0] / len(bag)
    parts = (np.mean, np.std) if reduction == "meanstd" else (np.max, np.min)
    return np.concatenate([part(bag.astype(np.float64), axis=0) for part in parts])
