"""Where in an image the instances of a bag came from."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Regions:
    """The part of an image behind each instance of one bag.

    Parameters
    ----------
    boxes : array-like of shape (n_instances, 4)
        The top, left, bottom and right edge of each instance, in pixels of the upright image.
        Bottom and right are exclusive, as in a slice. Boxes may overlap.
    image_shape : tuple of int
        The height and width of the image.
    segments : array-like of shape (n_rows, n_columns), default=None
        For instances that are not rectangles: the instance that owns each square block of the
        image, counted from the top left corner.
    block : int, default=1
        The side of those blocks, in pixels.

    Examples
    --------
    >>> from skmipl.bags import Regions
    >>> regions = Regions([[0, 0, 1, 2], [0, 1, 1, 3]], image_shape=(1, 4))
    >>> regions.mask(1)
    array([[False,  True,  True, False]])
    >>> regions.paint([2, 4])
    array([[ 2.,  3.,  4., nan]])
    """

    boxes: np.ndarray
    image_shape: tuple[int, int]
    segments: np.ndarray | None = None
    block: int = 1

    def __post_init__(self) -> None:
        boxes, (height, width) = np.asarray(self.boxes), self.image_shape
        if boxes.ndim != 2 or boxes.shape[1] != 4 or boxes.dtype.kind not in "iu":
            raise ValueError(
                f"boxes must be integers of shape (n_instances, 4); got {boxes.dtype} of shape "
                f"{boxes.shape}."
            )
        # A stored model or bag holds these, so they are kept in plain types.
        vars(self).update(boxes=boxes, image_shape=(int(height), int(width)))
        if self.segments is not None:
            vars(self).update(segments=np.asarray(self.segments))

    def __len__(self) -> int:
        return len(self.boxes)

    def mask(self, instance: int) -> np.ndarray:
        """Return the pixels of one instance.

        Parameters
        ----------
        instance : int
            Its position in the bag.

        Returns
        -------
        ndarray of shape (height, width)
            True where the instance lies.
        """
        values = np.zeros(len(self))
        values[instance] = 1
        return self.paint(values) > 0

    def paint(self, values: Any, step: int = 1) -> np.ndarray:
        """Spread one value per instance over the image.

        Parameters
        ----------
        values : array-like of shape (n_instances,)
            The value of each instance.
        step : int, default=1
            Paint only every ``step``-th row and column, to keep a large image small.

        Returns
        -------
        ndarray of shape (ceil(height / step), ceil(width / step))
            The mean over the instances that cover each pixel, and NaN where none does.
        """
        values = np.asarray(values, dtype=np.float64)
        if values.shape != (len(self),):
            raise ValueError(f"Got values of shape {values.shape} for {len(self)} instances.")
        rows, columns = (np.arange(0, side, step) for side in self.image_shape)
        total, count = np.zeros((2, len(rows), len(columns)))
        if self.segments is not None:
            rows, columns = rows // self.block, columns // self.block
            height, width = self.segments.shape
            owner = self.segments[np.ix_(rows[rows < height], columns[columns < width])]
            covered = np.s_[: len(owner), : len(owner.T)]
            total[covered], count[covered] = values[owner], 1
        else:
            edges = (-(-self.boxes.astype(np.int64) // step)).clip(0, total.shape * 2)
            sizes, width = edges[:, 2:] - edges[:, :2], len(columns)
            kinds = sizes.clip(0) @ [width + 1, 1]
            for kind in np.unique(kinds):  # all boxes of one size at once
                (down, across), alike = divmod(kind, width + 1), kinds == kind
                within = np.add.outer(width * np.arange(down), np.arange(across)).ravel()
                places = np.add.outer(edges[alike, :2] @ [width, 1], within).ravel()
                np.add.at(total.ravel(), places, values[alike].repeat(len(within)))
                np.add.at(count.ravel(), places, 1.0)
        return np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0)


def side_by_side(parts: list[Regions]) -> Regions:
    """Return the boxes of several images, as if those lay in a row."""
    if len(parts) == 1:
        return parts[0]
    heights, widths = np.transpose([part.image_shape for part in parts])
    lefts = widths.cumsum() - widths
    boxes = [part.boxes + np.array([0, x, 0, x]) for part, x in zip(parts, lefts, strict=True)]
    return Regions(np.concatenate(boxes), (heights.max(), widths.sum()))
