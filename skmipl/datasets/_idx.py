"""Read the IDX files in which MNIST and Fashion-MNIST are published."""

from math import prod
from pathlib import Path

import numpy as np

from skmipl._utils.files import naming, read_bytes


def read_training_images(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the images, of shape (n, height, width), and the labels in a folder."""
    images = _read_idx(_find(folder, "train-images-idx3-ubyte"), n_axes=3)
    labels = _read_idx(_find(folder, "train-labels-idx1-ubyte"), n_axes=1)
    if len(images) != len(labels):
        raise ValueError(f"{folder} holds {len(images)} images but {len(labels)} labels.")
    return images, labels


def _find(folder: Path, name: str) -> Path:
    for path in sorted(folder.iterdir()):
        # Some archives unpack as train-images.idx3-ubyte.
        if path.is_file() and path.name.lower().removesuffix(".gz").replace(".", "-") == name:
            return path
    raise FileNotFoundError(f"{folder} holds neither {name} nor {name}.gz.")


def _read_idx(path: Path, n_axes: int) -> np.ndarray:
    with naming(path):
        content = read_bytes(path)
    header = 4 + 4 * n_axes
    if len(content) < header or content[:4] != bytes([0, 0, 8, n_axes]):
        raise ValueError(f"{path} is not an IDX file of bytes with {n_axes} axes.")
    shape = np.frombuffer(content, ">u4", count=n_axes, offset=4).tolist()
    if (held := len(content) - header) != prod(shape):
        raise ValueError(f"{path} is truncated or damaged: it has {held} of {prod(shape)} values.")
    return np.frombuffer(content, np.uint8, offset=header).reshape(shape)
