"""Evidence or attention, drawn where the instances lie."""

from dataclasses import dataclass
from math import ceil
from typing import Any, Self

import numpy as np
from sklearn.utils import _safe_indexing

from skmipl._utils.messages import name_items
from skmipl._utils.rules import PROBABILITY, one_of
from skmipl._utils.unwrap import steps_of, unwrap
from skmipl._utils.validation import length
from skmipl.bag_generators._backdrop import backdrop, listed
from skmipl.bag_generators._base import BagGenerator
from skmipl.bags import Bags, Regions
from skmipl.inspection._display import Display, as_text

_MOST_PIXELS = 1500  # a side; a figure cannot show more
_MOST_BARS = 500


@dataclass(eq=False)
class EvidenceDisplay(Display):
    """Show which instances of one example speak for a class, or draw the attention.

    Values are laid over the image if the instances know their regions. Otherwise image
    instances are shown side by side, and vectors as bars. Use :meth:`from_estimator`.

    Parameters
    ----------
    values : ndarray of shape (n_instances,)
        The value of each instance.
    regions : Regions, default=None
        Where the instances lie. Without it they are drawn as bars.
    image : ndarray of shape (height, width, 3), default=None
        The picture underneath, with values from 0 to 1.
    limits : (float, float), default=None
        The ends of the colour scale. By default it fits the values.
    title : str, default=""
        The title of the axes.
    cmap : str or Colormap, default=None
        The colours of the values. By default reds, or "viridis" over a picture in colour.
    alpha : float, default=0.7
        The opacity of the strongest values over a picture. Weaker ones let more of it through.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from skmipl import ELIMIPLClassifier, Row
    >>> from skmipl.inspection import EvidenceDisplay
    >>> images = np.random.default_rng(0).random((6, 32, 32, 3))
    >>> model = make_pipeline(Row(), ELIMIPLClassifier(max_epochs=2)).fit(images, list("ababab"))
    >>> EvidenceDisplay.from_estimator(model, images, 0, label="b").values.shape
    (8,)
    """

    values: np.ndarray
    regions: Regions | None = None
    image: np.ndarray | None = None
    limits: tuple[float, float] | None = None
    title: str = ""
    cmap: Any = None
    alpha: float = 0.7

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        index: int = 0,
        *,
        label: Any = None,
        kind: str = "evidence",
        image: Any = None,
        cmap: Any = None,
        alpha: float = 0.7,
        limits: tuple[float, float] | None = None,
        ax: Any = None,
    ) -> Self:
        """Explain one example.

        Parameters
        ----------
        estimator : estimator
            A fitted classifier of bags, or a pipeline or search that ends in one.
        X : sequence of length n_samples
            Examples as the estimator takes them: bags, or images for a pipeline.
        index : int, default=0
            The position of the example to show. No other is read.
        label : object, default=None
            The class, by default the predicted one. All classes of an example share one colour
            scale.
        kind : {"evidence", "attention"}, default="evidence"
            Whether to show ``instance_scores`` or ``attention``.
        image : array, Pillow image or path, default=None
            The picture to draw on, if X holds bags that were generated beforehand. The files of
            :func:`~skmipl.slides.extract_features` bring their own.
        cmap : str or Colormap, default=None
            The colours of the values.
        alpha : float, default=0.7
            The opacity of the strongest values over a picture.
        limits : (float, float), default=None
            The ends of the colour scale. Give the same to pictures that will be compared.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        EvidenceDisplay
            The drawn display.
        """
        one_of("evidence", "attention").check("kind", kind, "EvidenceDisplay")
        PROBABILITY.check("alpha", alpha, "EvidenceDisplay")
        X = listed(estimator, X)
        if not isinstance(index, int | np.integer) or not -length(X) <= index < length(X):
            raise ValueError(f"index={index!r} is not a position among {length(X)} examples.")
        if isinstance(first := steps_of(estimator)[0], BagGenerator):
            first._read(X[index], index)  # so that an error names its position in X
        model, bag = unwrap(estimator, example := _safe_indexing(X, [index]))
        values, scale, title = _explain(model, bag, kind, label)
        regions, picture = backdrop(estimator, example, Bags(bag), image, index)
        return cls(values, regions, picture, limits or scale, title, cmap, alpha).plot(ax)

    def _draw(self, ax: Any) -> None:
        low, high = self.limits or scale_of(np.asarray(self.values))
        in_colour = self.image is not None and np.ptp(self.image[::4, ::4], axis=2).max() > 0.1
        default = "RdBu_r" if low < 0 else "viridis" if in_colour else "Reds"
        import matplotlib.cm

        colours = matplotlib.cm.ScalarMappable(cmap=self.cmap or default)
        colours.set_clim(low, high)
        ax.set_title(as_text(self.title))
        if self.regions is None:
            fill = colours.to_rgba(np.asarray(self.values))
            if len(fill) <= _MOST_BARS:
                ax.bar(range(len(fill)), self.values, color=fill, edgecolor="grey", linewidth=0.5)
            else:
                ax.vlines(range(len(fill)), 0, self.values, fill)
            ax.set(xlabel="Instance", ylim=(1.05 * low, 1.05 * high))
            ax.xaxis.get_major_locator().set_params(integer=True)
            return
        height, width = self.regions.image_shape
        extent = (0, width, height, 0)
        if self.image is not None:
            if not np.isclose(self.image.shape[1] / len(self.image), width / height, rtol=0.05):
                raise ValueError(
                    f"The image has shape {self.image.shape[:2]}, but the bag came from one of "
                    f"shape {(height, width)}."
                )
            skip = ceil(max(self.image.shape) / _MOST_PIXELS)
            ax.imshow(self.image[::skip, ::skip].clip(0, 1), extent=extent)
        painted = self.regions.paint(self.values, ceil(max(height, width) / _MOST_PIXELS))
        overlay = colours.to_rgba(painted)
        if self.image is not None:  # weak evidence leaves the picture visible
            overlay[..., 3] = (
                self.alpha * np.nan_to_num(np.abs(painted) / max(high, -low)).clip(0, 1) ** 0.5
            )
        ax.imshow(overlay, extent=extent, interpolation="nearest")
        ax.set(xticks=[], yticks=[])
        ax.figure.colorbar(colours, cax=ax.inset_axes([1.03, 0, 0.04, 1]))


def _explain(
    model: Any, bag: Any, kind: str, label: Any
) -> tuple[np.ndarray, tuple[float, float], str]:
    """Return the values of the instances, the limits that suit all classes, and a title."""
    method = "instance_scores" if kind == "evidence" else "attention"
    if not hasattr(model, method):
        raise ValueError(f"{type(model).__name__} has no {method}, so it cannot show {kind}.")
    classes, proba = model.classes_.tolist(), model.predict_proba(bag)[0]
    if label is not None and label not in classes:
        raise ValueError(f"label={label!r} is not among the {name_items('class', classes)}.")
    column = proba.argmax() if label is None else classes.index(label)
    scores = getattr(model, method)(bag)[0]
    if kind == "attention" and scores.shape[1] != len(classes):
        return scores.mean(axis=1), scale_of(scores), "Attention"
    title = f"{kind.title()} for {classes[column]} (p = {proba[column]:.2f})"
    return scores[:, column], scale_of(scores), title


def scale_of(values: np.ndarray) -> tuple[float, float]:
    """Return the ends of a colour scale that starts at 0, or is centred there."""
    high = float(np.abs(values).max()) or 1.0
    return -high if values.min() < 0 else 0.0, high
