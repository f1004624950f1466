"""What the bag generators share: reading the images one at a time, in parallel if asked."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import TransformerMixin
from sklearn.utils import Tags, gen_batches
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from skmipl._core.estimator import Estimator
from skmipl._utils import rules as rule
from skmipl._utils.declaration import parameters
from skmipl.bags import Bags, Regions
from skmipl.bags._images import list_images, name_image, read_image

Described = tuple[np.ndarray, Regions]


@parameters
class BagGenerator(TransformerMixin, Estimator, metaclass=ABCMeta, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer that learns nothing, and describes each image by itself.

    Parameters
    ----------
    max_pixels : int or None, default=50000000
        A larger image is refused before it is decoded. Each pixel takes 12 bytes or more.
    n_jobs : int, default=None
        The number of images to work on at once, through joblib.
    verbose : int, default=0
        1 shows a progress bar.
    """

    max_pixels: int | None = 50_000_000
    n_jobs: int | None = None
    verbose: int = 0

    _prefer: ClassVar = "threads"
    _rules: ClassVar = {
        "max_pixels": rule.POSITIVE_INT | rule.NONE,
        "n_jobs": rule.N_JOBS,
        "verbose": rule.VERBOSE,
    }

    @abstractmethod
    def _least_shape(self) -> tuple[int, int]:
        """Return the least height and width of an image."""

    @abstractmethod
    def _describe(self, image: np.ndarray) -> Described:
        """Return the instances of an RGB image with values from 0 to 1, and where they lie."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters. There is nothing to learn, so no image is read.

        Parameters
        ----------
        X : sequence of length n_images
            The images.
        y : object
            Ignored.

        Returns
        -------
        self
            The generator.
        """
        rule.check_parameters(self)
        return self

    def transform(self, X: Any) -> Bags:
        """Turn each image into a bag.

        Parameters
        ----------
        X : sequence of length n_images
            Arrays of shape (height, width) or (height, width, channels), Pillow images or file
            paths, of any sizes. Values are 8-bit, 16-bit, or floats from 0 to 1.

        Returns
        -------
        Bags
            One bag per image, whose ``regions`` say where each instance came from.
        """
        rule.check_parameters(self)
        sources = list_images(X)
        progress = {"desc": type(self).__name__, "unit": "image", "disable": not self.verbose}
        return _collect(tqdm(self._generate(sources), total=len(sources), **progress), len(sources))

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept a pipeline's choice of table, which does not apply to bags.

        Parameters
        ----------
        transform : str, default=None
            Ignored.

        Returns
        -------
        self
            The generator, which goes on giving ``Bags``.
        """
        return self

    def _generate(self, sources: list[Any]) -> Iterator[Described]:
        n_workers = effective_n_jobs(self.n_jobs)
        if n_workers == 1:  # dispatching would cost as much as describing a tile
            yield from map(self._read, sources, range(len(sources)))
            return
        # In rounds, so that the workers cannot run far ahead of a slow consumer.
        with Parallel(self.n_jobs, prefer=self._prefer) as parallel:
            for rows in gen_batches(len(sources), 16 * n_workers):
                some = enumerate(sources[rows], rows.start)
                yield from parallel(delayed(self._read)(source, index) for index, source in some)

    def _read(self, source: Any, index: int) -> Described:
        name = name_image(source, index)
        image = read_image(source, name, self.max_pixels)
        (height, width), least = image.shape[:2], self._least_shape()
        if height < least[0] or width < least[1]:
            raise ValueError(
                f"{name} is too small: it has {height} x {width} pixels, and {self!r} needs at "
                f"least {least[0]} x {least[1]}."
            )
        return self._describe(image)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags


def _collect(described: Iterable[Described], n_images: int) -> Bags:
    """Fill one array in place. Joining the bags at the end would hold them twice."""
    regions: list[Regions] = []
    store, end = np.empty(0), 0
    for bag, located in described:
        if not regions:
            store = np.empty((0, *bag.shape[1:]), bag.dtype)
        if end + len(bag) > len(store):
            spare = min(end // 4, len(bag) * (n_images - len(regions) - 1))
            store.resize((end + len(bag) + spare, *bag.shape[1:]), refcheck=False)
        store[end : end + len(bag)] = bag
        regions.append(located)
        end += len(bag)
    store.resize((end, *store.shape[1:]), refcheck=False)
    return Bags.from_instances(store, list(map(len, regions))).with_regions(regions)
