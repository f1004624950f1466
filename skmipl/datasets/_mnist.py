"""MNIST-MIPL and FMNIST-MIPL, rebuilt from their source images."""

from os import PathLike
from pathlib import Path

import numpy as np
from sklearn.datasets import fetch_openml
from sklearn.utils import Bunch

from skmipl._utils.rules import Seed
from skmipl.datasets._idx import read_training_images
from skmipl.datasets._synthetic import make_mipl_bags

Folder = str | PathLike[str] | None


def fetch_mnist_mipl(
    folder: Folder = None,
    *,
    r: int = 1,
    shuffle: bool = True,
    data_home: Folder = None,
    random_state: Seed = 0,
) -> Bunch:
    """Build MNIST-MIPL: 500 bags of 35 to 48 digits, 8 % of them one even digit.

    The construction is the published one, but the draw is not that of the official files, so
    scores compare only roughly. No image is used twice.

    Parameters
    ----------
    folder : path, default=None
        A folder with ``train-images-idx3-ubyte`` and ``train-labels-idx1-ubyte``, gzipped or
        not. By default the images are downloaded from OpenML, once.
    r : int, default=1
        The number of false candidates of each bag, from 0 to 4.
    shuffle : bool, default=True
        Whether to shuffle the bags. Otherwise they are sorted by class.
    data_home : path, default=None
        Where scikit-learn caches the download.
    random_state : int, NumPy generator or None, default=0
        Seeds the bags and their candidates.

    Returns
    -------
    Bunch
        As from :func:`make_mipl_bags`, with ``classes`` 0, 2, 4, 6 and 8, and instances of
        shape ``(1, 28, 28)`` and values from 0 to 1.

    References
    ----------
    The images are by Y. LeCun, C. Cortes and C. Burges; see :func:`make_mipl_bags` for the bags.

    Examples
    --------
    >>> from skmipl.datasets import fetch_mnist_mipl
    >>> mnist = fetch_mnist_mipl(r=2)  # doctest: +SKIP
    """
    images = _source_images("mnist_784", folder, data_home)
    return _image_bags(*images, [0, 2, 4, 6, 8], r, shuffle, random_state)


def fetch_fashion_mnist_mipl(
    folder: Folder = None,
    *,
    r: int = 1,
    shuffle: bool = True,
    data_home: Folder = None,
    random_state: Seed = 0,
) -> Bunch:
    """Build FMNIST-MIPL: 500 bags of 35 to 48 garments, 8 % of them of the bag's class.

    The construction is the published one, but the draw is not that of the official files, so
    scores compare only roughly. No image is used twice.

    Parameters
    ----------
    folder : path, default=None
        A folder with ``train-images-idx3-ubyte`` and ``train-labels-idx1-ubyte``, gzipped or
        not. By default the images are downloaded from OpenML, once.
    r : int, default=1
        The number of false candidates of each bag, from 0 to 4.
    shuffle : bool, default=True
        Whether to shuffle the bags. Otherwise they are sorted by class.
    data_home : path, default=None
        Where scikit-learn caches the download.
    random_state : int, NumPy generator or None, default=0
        Seeds the bags and their candidates.

    Returns
    -------
    Bunch
        As from :func:`make_mipl_bags`, with ``classes`` 0 (T-shirt), 1 (trouser), 4 (coat),
        7 (sneaker) and 8 (bag), and instances of shape ``(1, 28, 28)`` and values from 0 to 1.

    References
    ----------
    The images are by H. Xiao, K. Rasul and R. Vollgraf; see :func:`make_mipl_bags` for the bags.

    Examples
    --------
    >>> from skmipl.datasets import fetch_fashion_mnist_mipl
    >>> fashion = fetch_fashion_mnist_mipl(r=2)  # doctest: +SKIP
    """
    images = _source_images("Fashion-MNIST", folder, data_home)
    return _image_bags(*images, [0, 1, 4, 7, 8], r, shuffle, random_state)


def _source_images(name: str, folder: Folder, data_home: Folder) -> tuple[np.ndarray, np.ndarray]:
    if folder is not None:
        return read_training_images(Path(folder).expanduser())
    try:
        pixels, labels = fetch_openml(
            name,
            version=1,
            data_home=data_home,
            return_X_y=True,
            as_frame=False,
            parser="liac-arff",
        )
    except OSError as error:
        raise OSError(
            f"Could not download {name} from OpenML ({error}). To work offline, pass a folder "
            "that holds its IDX files."
        ) from error
    # OpenML appends the 10,000 test images, which the IDX training files lack.
    return pixels[:60_000].astype(np.uint8).reshape(-1, 28, 28), labels[:60_000].astype(int)


def _image_bags(
    images: np.ndarray, labels: np.ndarray, classes: list[int], r: int, shuffle: bool, seed: Seed
) -> Bunch:
    bunch = make_mipl_bags(
        images[:, None],
        labels,
        classes=classes,
        n_bags=500,
        bag_size=(35, 48),
        positive_fraction=0.08,
        r=r,
        shuffle=shuffle,
        random_state=seed,
    )
    bunch.data = bunch.data.map(lambda pixels: pixels.astype(np.float32) / 255)
    return bunch
