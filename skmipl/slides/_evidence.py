"""A model's evidence, slide by slide."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from skmipl._utils.messages import name_items
from skmipl._utils.unwrap import unwrap
from skmipl._utils.writing import refuse_to_overwrite
from skmipl.bags import Bags, Regions


@dataclass(frozen=True)
class SlideEvidence:
    """One file of one bag."""

    bag: Bags  # of this slide alone
    regions: Regions
    scores: np.ndarray  # (n_tiles, n_classes)
    proba: np.ndarray  # (n_classes,), of the whole bag
    classes: list[Any]

    @property
    def path(self) -> Path:
        """The file of features."""
        return Path(self.bag._files().paths[0])


def slide_ids(X: Any) -> list[str]:
    """Return the id of every file of some lazy bags."""
    if not isinstance(X, Bags) or not X.is_lazy:
        raise ValueError("X must be the lazy bags of load_bag_folder, which know their slides.")
    return [Path(path).stem for path in X._files().paths]


def evidence_by_slide(estimator: Any, X: Bags) -> Iterator[SlideEvidence]:
    """Score one bag at a time, and divide its scores among its slides."""
    for row in range(len(X)):
        model, bag = unwrap(estimator, X[[row]])
        if not hasattr(model, "instance_scores"):
            raise ValueError(f"{type(model).__name__} has no evidence for single tiles to show.")
        files, proba = X[[row]]._files(), estimator.predict_proba(X[[row]])[0]
        slides = Bags._over(files, files.sizes)
        if (regions := slides.regions) is None:
            raise ValueError(f"There are no tile coordinates in {name_items('file', files.paths)}.")
        for number, scores in enumerate(slides.split(model.instance_scores(bag)[0])):
            classes = model.classes_.tolist()
            yield SlideEvidence(slides[[number]], regions[number], scores, proba, classes)


def output_paths(X: Any, out: Any, ending: str, overwrite: bool) -> list[Path]:
    """Return a free path for each slide."""
    ids = slide_ids(X)
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        raise ValueError(f"Several slides have the {name_items('id', repeated)}. Write them apart.")
    paths = [Path(out).expanduser() / f"{name}{ending}" for name in ids]
    refuse_to_overwrite(paths, overwrite)
    return paths
