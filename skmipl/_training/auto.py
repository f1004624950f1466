"""What "auto" means. A class lists a choice for each such parameter in its ``_auto`` table."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from math import ceil, isqrt, prod, sqrt
from typing import Any

from torch import nn

from skmipl._core.classifier import TrainingSet
from skmipl._training.scaling import WIDE
from skmipl._utils.rules import inherited
from skmipl.nn._augmentation import IMAGE_AUGMENTATIONS
from skmipl.nn._encoders import DENSE_ENCODERS, IMAGE_ENCODERS


@dataclass(frozen=True)
class Problem:
    """All that a choice may depend on."""

    n_examples: int
    shape: tuple[int, ...]  # of an instance, as the encoder sees it
    encoder: str | nn.Module
    optimizer: Any
    batch_size: int
    max_batch_instances: int
    is_rate_given: bool
    warm: bool
    init: str
    n_false: float  # the mean number of false candidates of an example

    @property
    def images(self) -> bool:
        """Whether the encoder sees images."""
        return len(self.shape) == 3

    @property
    def is_ambiguous(self) -> bool:
        """Whether the fit begins with large candidate sets, and no better guess."""
        return self.n_false > 1.5 and self.init == "uniform" and not self.warm


Choice = Callable[[Problem], Any]


def by_kind(vectors: Any, images: Any) -> Choice:
    """Choose by the kind of instance."""
    return lambda problem: images if problem.images else vectors


def by_width(narrow: Any, wide: Any, images: Any) -> Choice:
    """Choose by the kind of instance, and for vectors by the number of features."""
    return lambda problem: images if problem.images else wide if problem.shape[0] > WIDE else narrow


def epochs(least: int, steps: int) -> Choice:
    """Train for at least so many epochs and steps, and a quarter as long after a warm start."""

    def choose(problem: Problem) -> int:
        per_epoch = ceil(problem.n_examples / problem.batch_size)
        n_epochs = min(max(least, ceil(steps / per_epoch)), 200)
        return ceil(n_epochs / 4) if problem.warm else n_epochs

    return choose


def if_ambiguous(usual: Any, *, images: Any = None, vectors: Any = None) -> Choice:
    """Depart from the usual value on large candidate sets. Each value may be a choice itself."""

    def choose(problem: Problem) -> Any:
        other = images if problem.images else vectors
        chosen = other if other is not None and problem.is_ambiguous else usual
        return chosen(problem) if callable(chosen) else chosen

    return choose


def with_our_rate(usual: Any, **others: Any) -> Choice:
    """Do the same, but leave alone a recipe that has a learning rate of its own."""
    return lambda problem: (
        usual if problem.is_rate_given else if_ambiguous(usual, **others)(problem)
    )


def times(factor: float, base: Choice) -> Choice:
    """Scale another choice."""
    return lambda problem: factor * base(problem)


def learning_rate(problem: Problem) -> float:
    """Suit Adam, which moves a wide layer further at the same rate."""
    if problem.encoder not in DENSE_ENCODERS:
        return 0.003
    return 0.01 * min(1, sqrt(64 / prod(problem.shape)))


def decay(decoupled: Choice) -> Choice:
    """Choose AdamW's weight decay. Others add it to the gradient, where it must be small."""
    return lambda problem: decoupled(problem) if problem.optimizer == "adamw" else 1e-4


@decay
def decay_by_bags(problem: Problem) -> float:
    """Keep a network from memorising a small set of vectors."""
    return 0.05 if problem.images else min(max(50 / problem.n_examples, 0.05), 0.35)


def decide(estimator: Any, data: TrainingSet, warm: bool, **others: Choice) -> dict[str, Any]:
    """Return an estimator's parameters without "auto", and what ``Settings`` needs of the data."""
    given = {field.name: getattr(estimator, field.name) for field in fields(estimator)}
    table = inherited(type(estimator), "_auto") | others
    choices = {name: choice for name, choice in table.items() if _is_auto(given, name)}
    problem = Problem(
        n_examples=len(data.bags),
        shape=data.bags.instance_shape,
        encoder=given["encoder"],
        optimizer=given["optimizer"],
        batch_size=given["batch_size"],
        max_batch_instances=given["max_batch_instances"],
        is_rate_given=not _is_auto(given, "lr"),
        warm=warm,
        init=given.get("init", "uniform"),
        n_false=float(data.candidates.sum(axis=1).mean() - 1),
    )
    # The user may go on changing their own module.
    encoder = choices.pop("encoder", lambda _: copy.deepcopy(given["encoder"]))(problem)
    problem = replace(problem, encoder=encoder, shape=_as_seen_by(encoder, problem.shape))
    decided = given | {name: choose(problem) for name, choose in choices.items()}
    for name in "augmentation", "strong_augmentation":
        if decided.get(name) in IMAGE_AUGMENTATIONS and not problem.images:
            raise ValueError(
                f"{name}={decided[name]!r} needs images, but the data are vectors of "
                f"{problem.shape[0]} features. Use 'noise' or 'corrupt', or reshape them to "
                "(channels, height, width)."
            )
    found = {"shape": problem.shape, "n_classes": data.labels.shape[1]}
    return decided | found | {"encoder": encoder}


def _is_auto(given: dict[str, Any], name: str) -> bool:
    return isinstance(given.get(name), str) and given[name] == "auto"


def _as_seen_by(encoder: str | nn.Module, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Read vectors as square grey images for a convolutional encoder."""
    if encoder not in IMAGE_ENCODERS or len(shape) != 1:
        return shape
    if (side := isqrt(shape[0])) ** 2 != shape[0]:
        raise ValueError(
            f"encoder={encoder!r} needs images, but the instances are vectors of {shape[0]} "
            "features. Reshape them to (channels, height, width), or use encoder='mlp'."
        )
    return 1, side, side
