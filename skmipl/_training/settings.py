"""Decide each "auto" parameter from the shape and number of the training examples."""

import copy
from collections.abc import Mapping
from math import ceil, isqrt, prod, sqrt
from typing import Any

from skmipl.bags import Bags
from skmipl.nn._augmentation import IMAGE_AUGMENTATIONS
from skmipl.nn._encoders import DENSE_ENCODERS, IMAGE_ENCODERS


def decide(
    parameters: dict[str, Any],
    bags: Bags,
    least: tuple[int, int],
    by_kind: Mapping[str, tuple[Any, Any]],
) -> dict[str, Any]:
    """Return the parameters without "auto", and the ``shape`` in which the network sees instances.

    ``least`` is the least number of epochs and of steps. ``by_kind`` gives what "auto" means
    for vectors and for images.
    """
    settings, shape = dict(parameters), bags.instance_shape
    if settings["weight_decay"] == "auto" and settings["optimizer"] != "adamw":
        settings["weight_decay"] = 1e-4  # added to the gradient, where it must be small
    encoder = settings["encoder"]
    if encoder == "auto":
        encoder = "cnn" if len(shape) == 3 else "mlp"
    if encoder in IMAGE_ENCODERS and len(shape) == 1:
        shape = _as_square_image(shape[0], encoder)
    for name, (for_vectors, for_images) in by_kind.items():
        if settings[name] == "auto":
            settings[name] = for_images if len(shape) == 3 else for_vectors
        if settings[name] in IMAGE_AUGMENTATIONS and len(shape) != 3:
            raise ValueError(
                f"{name}={settings[name]!r} needs images, but the data are vectors of {shape[0]} "
                "features. Use 'noise' or 'corrupt', or reshape them to (channels, height, width)."
            )
    if settings["lr"] == "auto":
        dense = encoder in DENSE_ENCODERS
        settings["lr"] = 0.01 * min(1, sqrt(64 / prod(shape))) if dense else 0.003
    if settings["max_epochs"] == "auto":
        steps = ceil(len(bags) / settings["batch_size"])
        settings["max_epochs"] = min(max(least[0], ceil(least[1] / steps)), 200)
    # The user may go on changing their own module.
    return settings | {"encoder": copy.deepcopy(encoder), "shape": shape}


def _as_square_image(n_features: int, encoder: str) -> tuple[int, int, int]:
    side = isqrt(n_features)
    if side * side != n_features:
        raise ValueError(
            f"encoder={encoder!r} needs images, but the instances are vectors of {n_features} "
            "features. Reshape them to (channels, height, width), or use encoder='mlp'."
        )
    return 1, side, side
