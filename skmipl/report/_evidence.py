"""The evidence in each bag, as the numbers and small pictures from which the page draws it."""

import io
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils import _safe_indexing

from skmipl._core.fold_fits import within_a_fold
from skmipl._utils.messages import option
from skmipl._utils.unwrap import steps_of, unwrap
from skmipl._utils.validation import ids_of
from skmipl.bag_generators._backdrop import backdrop
from skmipl.bags import Bags, Regions
from skmipl.bags._layout import batch_slices
from skmipl.model_selection import cross_val_proba
from skmipl.report._cases import Cases
from skmipl.report._words import Words
from skmipl.slides import SlideEvidence, SlidePictures

_SIDE, _TILE_SIDE = 1000, 224  # pixels
_AT_ONCE = 100_000  # instances whose scores are held


@dataclass
class Evidence:
    """Scores each bag once, with the model of its fold."""

    models: list[Any]
    fold: np.ndarray  # (n_samples,), the model of each bag
    X: Any
    classes: list[Any]
    words: Words
    slides: Any
    peaks: list[float] = field(default_factory=list)
    is_signed: bool = False

    @property
    def limit(self) -> float:
        """The end of the colour scale. The strongest bag should not wash out all the others."""
        return SlideEvidence.limits_for(self.peaks or [1])[1]

    def describe(self, wanted: dict[int, list[int]]) -> Iterator[dict[str, Any]]:
        """Yield the evidence in each of some rows, for some columns."""
        rows, X = np.array(list(wanted), int), self.X
        sizes = X.sizes[rows] if isinstance(X, Bags) else np.full(len(rows), 1000)
        for batch in batch_slices(sizes, _AT_ONCE):
            scored = dict(self._score(X, rows[batch]))
            for row in rows[batch].tolist():
                yield self._describe(wanted[row], *scored[row])

    def _score(self, X: Any, rows: np.ndarray) -> Iterator[tuple[int, tuple[Any, ...]]]:
        for number in np.unique(self.fold[rows]):
            own, estimator = rows[self.fold[rows] == number], self.models[number]
            model, given = unwrap(estimator, examples := _safe_indexing(X, own))
            bags, known = Bags(given), model.classes_.tolist()
            scores = [bag for _, block in bags.blocks() for bag in model.instance_scores(block)]
            for i, row in enumerate(own.tolist()):
                by_column = {self.classes.index(c): scores[i][:, n] for n, c in enumerate(known)}
                yield row, (by_column, estimator, _safe_indexing(examples, [i]), bags[[i]])

    def _describe(
        self, columns: list[int], scores: dict[int, Any], estimator: Any, example: Any, bag: Bags
    ) -> dict[str, Any]:
        values = {column: scores[column] for column in columns if column in scores}
        peak = max(float(np.abs(own).max()) for own in scores.values()) or 1.0
        best = {c: _most_telling(values[c], peak, rank) for rank, c in enumerate(values)}
        regions, found = self._pictures(estimator, example, bag, best)
        found["panels"] = [
            {"number": c, "best": [[i, float(f"{values[c][i]:.2g}")] for i in best[c]]}
            for c in values
        ]
        if regions is None:
            return found
        boxes, owners = _squares(regions)
        edges = (boxes / np.tile(regions.image_shape, 2)).clip(0, 1) * 65535
        for panel, own in zip(found["panels"], values.values(), strict=True):
            panel["values"] = _text(np.rint(127 * own[owners] / peak).astype("i1").tobytes())
            for entry in panel["best"]:
                entry.append(regions.boxes[entry[0]].tolist())
            self.is_signed |= bool(own.min() < -0.05 * peak)
        self.peaks.append(peak)
        edges = _text(edges.round().astype("<u2").tobytes())
        return {"tiles": {}, "shape": regions.image_shape, "edges": edges, "peak": peak} | found

    def _pictures(
        self, estimator: Any, example: Any, bag: Bags, best: dict[int, list[int]]
    ) -> tuple[Regions | None, dict[str, Any]]:
        """Take what there is. A lost scan or bad coordinates should not cost a fit."""
        instances = f"{self.words.instance}s"
        by_number = f"The most telling {instances} are listed by number, counting from 0."
        with suppress(ValueError):  # it may have no files, or those no coordinates
            scan = SlidePictures(bag, self.slides)
            return scan.regions, _from_scan(scan, sorted(set().union(*best.values())))
        try:
            located, pixels = backdrop(estimator, example, bag)
        except ValueError:
            return None, {"remark": f"The coordinates of its {instances} are faulty. {by_number}"}
        if located is None:
            return None, {"remark": f"Its {instances} have no coordinates. {by_number}"}
        if pixels is None:
            return located, {}
        picture = Image.fromarray(np.rint(255 * pixels.clip(0, 1)).astype(np.uint8))
        picture.thumbnail((_SIDE, _SIDE))
        return located, {"picture": _jpeg(picture, 90)}


def _from_scan(scan: SlidePictures, instances: list[int]) -> dict[str, Any]:

    overview = scan.overview(_SIDE)
    found: dict[str, Any] = {"picture": overview and _text(overview), "mpp": scan.mpp}
    try:
        tiles = scan.tiles(instances, _TILE_SIDE)
    except (FileNotFoundError, ValueError):
        instead = "tiles are cut from the overview" if overview else "there is no picture"
        remedy = f"Name the folder of the scans with {option('slides')}."
        return found | {"remark": f"The scan could not be read, so {instead}. {remedy}"}
    return found | {"tiles": dict(zip(instances, map(_jpeg, tiles), strict=True))}


def find_evidence(cases: Cases, n_pictures: int | None, slides: Any) -> tuple[Evidence | None, str]:
    """Find models that have not seen the label which their evidence tests, and say which."""
    bag, proba = cases.words.bag, cases.source
    if n_pictures == 0:
        return None, "No evidence was asked for."
    if not hasattr(unwrap(cases.estimator)[0], "instance_scores"):
        return None, f"This kind of model does not score the parts of a {bag}."
    source = f"the model that made the prediction, which never saw this {bag} or its label"
    if cases.is_own:
        models, fold = [cases.estimator], np.zeros(len(cases.ids), int)
        source = source if cases.external else "the final model, which made the prediction"
    else:
        if getattr(proba, "models", None) is None:
            proba = _fit_folds_again(cases)
            source = f"a model like the one that made the prediction, fitted without this {bag}"
        models, fold = proba.models, proba.folds.fold
    evidence = Evidence(models, fold, cases.X, cases.classes.tolist(), cases.words, slides)
    return evidence, (
        f"The evidence comes from {source}. It shows what the model relies on, which need not be "
        "what an expert would mark."
    )


def _fit_folds_again(cases: Cases) -> Any:
    """Make up for the models of the folds, which a stored model or a plain array lacks."""
    model = make_pipeline(*map(clone, steps_of(cases.estimator)))
    y = pd.DataFrame(cases.labels, ids_of(cases.X), cases.classes)
    cv = getattr(cases.source, "folds", None) or 3
    with within_a_fold():
        return cross_val_proba(model, cases.X, y, groups=cases.groups, cv=cv)


def _most_telling(values: np.ndarray, peak: float, rank: int) -> list[int]:
    """Choose up to four instances, but only one for an unlikely class. Faint ones tell nothing."""
    best = np.argsort(-values, kind="stable")[: 4 if rank < 4 else 1]
    return [*best[:2].tolist(), *(i for i in best[2:].tolist() if values[i] > 0.2 * peak)]


def _squares(regions: Regions) -> tuple[np.ndarray, np.ndarray]:
    """Return rectangles that cover the instances, and the instance that owns each."""
    if regions.segments is None:
        return regions.boxes, np.arange(len(regions))
    step = ceil(max(regions.segments.shape) / 100)
    owners, side = regions.segments[::step, ::step], step * regions.block
    corners = side * np.indices(owners.shape).reshape(2, -1).T
    return np.hstack([corners, corners + side]), owners.ravel()


def _jpeg(picture: Any, quality: int = 80) -> str:
    picture.save(content := io.BytesIO(), "JPEG", quality=quality)
    return _text(content.getvalue())


def _text(content: bytes) -> str:
    return b64encode(content).decode()
