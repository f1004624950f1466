"""The picture behind a bag, and where its instances lie on it."""

from math import ceil, sqrt
from typing import Any

import numpy as np

from skmipl._utils.unwrap import steps_of
from skmipl.bag_generators._base import BagGenerator
from skmipl.bag_generators._geometry import grid_boxes
from skmipl.bags import Bags, Regions
from skmipl.bags._images import list_images, name_image, read_image
from skmipl.bags._origin import read_thumbnails


def listed(estimator: Any, X: Any) -> Any:
    """Return X with an entry for each example, which a folder of images has not."""
    return list_images(X) if isinstance(steps_of(estimator)[0], BagGenerator) else X


def backdrop(
    estimator: Any, example: Any, bag: Bags, image: Any = None, index: int = 0
) -> tuple[Regions | None, np.ndarray | None]:
    """Return where the instances of one example lie, and the picture under them, if known."""
    steps = steps_of(estimator)
    cutting = [n for n, step in enumerate(steps) if isinstance(step, BagGenerator)]
    if image is None and cutting:
        for step in steps[: cutting[0]]:
            example = step.transform(example)
        image = list_images(example)[0]
    if regions := bag.regions:
        picture = _thumbnail(bag) if image is None else read_image(image, name_image(image, index))
        return regions[0], picture
    if image is not None:
        raise ValueError("The bags have no regions, so they cannot be drawn over an image.")
    return _side_by_side(bag[0]) if len(bag.instance_shape) == 3 else (None, None)


def _thumbnail(bag: Bags) -> np.ndarray | None:
    """Return the picture that the files of one lazy bag hold, if any."""
    if bag.origin is None or bag._regions is not None:
        return None
    files = bag._files()
    shapes = [regions.image_shape for regions in files.regions(files.starts, files.sizes) or []]
    return read_thumbnails(files.paths, shapes)


def _side_by_side(instances: np.ndarray) -> tuple[Regions, np.ndarray]:
    """Arrange image instances in rows, dark on light if they are mostly dark."""
    grey = instances.mean(axis=1, dtype=np.float64)
    grey = (grey - grey.min()) / (np.ptp(grey) or 1)
    grey = 1 - grey if np.median(grey) < 0.25 else grey
    n, height, width = grey.shape
    n_columns, gap = ceil(sqrt(n)), ceil(width / 16)
    tops = np.arange(ceil(n / n_columns)) * (height + gap)
    lefts = np.arange(n_columns) * (width + gap)
    boxes = grid_boxes(tops, lefts, height, width)[:n]
    canvas = np.ones((tops[-1] + height, lefts[-1] + width, 3))
    for instance, (top, left, bottom, right) in zip(grey, boxes, strict=True):
        canvas[top:bottom, left:right] = instance[..., None]
    return Regions(boxes, canvas.shape[:2]), canvas
