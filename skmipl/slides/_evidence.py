"""A model's evidence, slide by slide."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from skmipl._utils.messages import name_items, option, warn
from skmipl._utils.unwrap import unwrap
from skmipl._utils.writing import refuse_to_overwrite
from skmipl.bags import Bags, Regions
from skmipl.exceptions import DataWarning
from skmipl.slides._geojson import save_geojson
from skmipl.slides._heatmaps import save_heatmap, save_tiles
from skmipl.slides._pictures import SlideFile, files_and_regions

_SIDE = 600  # of the picture under a heatmap


@dataclass(frozen=True, eq=False)
class SlideEvidence:
    """What a model says of the tiles of one slide, ready to be written in several forms.

    Writing runs no model and reads no features. Use :meth:`of_bag`.

    Parameters
    ----------
    path : Path
        The slide's file of features.
    regions : Regions
        Where its tiles lie.
    scores : ndarray of shape (n_tiles, n_classes)
        Their evidence.
    labels : ndarray of shape (n_tiles,)
        The column of the class that each tile shows, or -1 for background.
    proba : ndarray of shape (n_classes,)
        The probabilities of the whole bag.
    classes : list
        The classes.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from PIL import Image
    >>> from torch import nn
    >>> from skmipl import MIPLClassifier, datasets, slides
    >>> folder = pathlib.Path((scratch := tempfile.TemporaryDirectory()).name)
    >>> for name in "orchid", "plum":
    ...     Image.new("RGB", (448, 224), name).save(folder / f"{name}.png")
    >>> _ = slides.extract_features(folder, folder, nn.AdaptiveAvgPool2d(1), mpp=None, verbose=0)
    >>> X = datasets.load_bag_folder(folder, None).data
    >>> model, bag = MIPLClassifier(max_epochs=1).fit(X, ["a", "b"]), X[:1]
    >>> scores, proba = model.instance_scores(bag)[0], model.predict_proba(bag)[0]
    >>> (slide,) = slides.SlideEvidence.of_bag(model, bag, scores, proba)
    >>> slide.write_geojson(folder / f"{slide.name}.geojson").name
    'orchid.geojson'
    >>> scratch.cleanup()
    """

    path: Path
    regions: Regions
    scores: np.ndarray
    labels: np.ndarray
    proba: np.ndarray
    classes: list[Any]

    @classmethod
    def of_bag(cls, estimator: Any, bag: Bags, scores: np.ndarray, proba: np.ndarray) -> list[Self]:
        """Divide the evidence of one bag among its slides.

        Parameters
        ----------
        estimator : estimator
            The fitted classifier, alone or inside others.
        bag : Bags of length 1
            The bag, from :func:`~skmipl.datasets.load_bag_folder`.
        scores : ndarray of shape (n_tiles, n_classes)
            Its ``instance_scores``.
        proba : ndarray of shape (n_classes,)
            Its probabilities.

        Returns
        -------
        list of SlideEvidence
            One for each file of the bag.
        """
        model, parts = unwrap(estimator)[0], files_and_regions(bag)
        if hasattr(model, "_label_instances"):
            labels = _above_noise(model._label_instances(scores, proba), scores)
        else:  # its scores rank the tiles, and do not tell where background begins
            labels = np.full(len(scores), -1)
        edges = np.cumsum([len(regions) for _, regions in parts])[:-1]
        pieces = zip(parts, np.split(scores, edges), np.split(labels, edges), strict=True)
        return [
            cls(*part, own, shown, proba, model.classes_.tolist()) for part, own, shown in pieces
        ]

    @property
    def name(self) -> str:
        """The slide's id."""
        return self.path.stem

    @property
    def peak(self) -> float:
        """The size of the strongest evidence, with a minus if any evidence is negative."""
        return float(np.abs(self.scores).max()) * (-1 if self.scores.min() < 0 else 1)

    @staticmethod
    def limits_for(peaks: Sequence[float]) -> tuple[float, float]:
        """Return a colour scale for many slides, which the strongest does not wash out.

        Parameters
        ----------
        peaks : sequence of float
            The ``peak`` of each slide.

        Returns
        -------
        (float, float)
            The ends of the scale.
        """
        high = float(np.quantile(np.abs(peaks), 0.75)) or 1.0
        return -high if min(peaks) < 0 else 0.0, high

    def write_geojson(self, path: str | PathLike[str], *, slides: Any = None) -> Path:
        """Write the tiles for QuPath, as :func:`write_geojson` does.

        Parameters
        ----------
        path : path
            The file, which is replaced.
        slides : path, default=None
            The folder of the scans, if another tool extracted the features.

        Returns
        -------
        Path
            The file.
        """
        save_geojson(Path(path), self, slides)
        return Path(path)

    def write_heatmap(
        self,
        path: str | PathLike[str],
        *,
        limits: tuple[float, float] | None = None,
        n_classes: int = 3,
        n_tiles: int = 4,
        cmap: Any = None,
        alpha: float = 0.7,
        slides: Any = None,
    ) -> list[Path]:
        """Draw the evidence over the slide, as :func:`write_heatmaps` does.

        Parameters
        ----------
        path : path
            The picture, which is replaced. Its tiles go beside it, in ``<name>.tiles``.
        limits : (float, float), default=None
            The ends of the colour scale. By default they suit this slide.
        n_classes : int, default=3
            The number of classes in the picture, the likeliest first.
        n_tiles : int, default=4
            The number of tiles for each class.
        cmap : str or Colormap, default=None
            The colours of the evidence.
        alpha : float, default=0.7
            The opacity of the strongest evidence.
        slides : path, default=None
            The folder of the scans, if they have moved or another tool extracted the features.

        Returns
        -------
        list of Path
            The picture, and the files of the tiles.
        """
        best, file = best_rows(self.scores, n_tiles), SlideFile(self.path, self.regions, slides)
        rows, tiles = np.unique(best), {}
        try:
            if len(rows):
                tiles = dict(zip(rows, file.tiles(rows, None), strict=True))
        except (FileNotFoundError, ImportError):  # one text, so that many slides warn once
            warn(
                "Heatmaps show no tiles where the scan is not at hand. Pass the folder of the "
                f"scans as {option('slides')}, with the slides extra installed.",
                DataWarning,
            )
        except ValueError as error:
            warn(f"The tiles of {self.name!r} are not shown: {error}.", DataWarning)
        by_class = [[tiles[row] for row in own if tiles] for own in best]
        style = limits or self.limits_for([self.peak]), cmap, alpha
        save_heatmap(Path(path), self, file.overview(_SIDE), by_class, n_classes, *style)
        return [Path(path), *save_tiles(Path(path).with_suffix(".tiles"), self.classes, by_class)]


def _above_noise(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Keep the labels that stand out from the evidence for classes that the bag does not show."""
    noise = np.delete(scores, np.unique(labels[labels >= 0]), axis=1)
    least = np.quantile(noise, 0.95) if noise.size else -np.inf
    return np.where(scores[np.arange(len(scores)), labels] > least, labels, -1)


def best_rows(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the rows with the most evidence for each class, of shape (n_classes, count)."""
    return np.argsort(-scores.T, kind="stable")[:, :count]


def explain(estimator: Any, bag: Bags) -> tuple[np.ndarray, np.ndarray]:
    """Return the evidence and the probabilities of one bag, reading it once."""
    if unwrap(estimator)[0] is estimator and hasattr(estimator, "explain"):
        proba, scores = estimator.explain(bag)
        return scores[0], proba[0]
    model, given = unwrap(estimator, bag := bag.load())
    if not hasattr(model, "instance_scores"):
        raise ValueError(f"{type(model).__name__} has no evidence for single tiles to show.")
    return model.instance_scores(given)[0], estimator.predict_proba(bag)[0]


def evidence_by_slide(estimator: Any, X: Bags) -> Iterator[SlideEvidence]:
    """Score one bag at a time."""
    for bag in (X[[row]] for row in range(len(X))):
        yield from SlideEvidence.of_bag(estimator, bag, *explain(estimator, bag))


def output_paths(X: Any, out: Any, ending: str, overwrite: bool) -> list[Path]:
    """Return a free path for each slide."""
    if not isinstance(X, Bags) or X.paths is None:
        raise ValueError("X must be the lazy bags of load_bag_folder, which know their slides.")
    ids = [path.stem for paths in X.paths for path in paths]
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        raise ValueError(f"Several slides have the {name_items('id', repeated)}. Write them apart.")
    paths = [Path(out).expanduser() / f"{name}{ending}" for name in ids]
    refuse_to_overwrite(paths, overwrite)
    return paths
