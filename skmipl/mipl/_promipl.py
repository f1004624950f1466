"""ProMIPL (Yang, Tang and Zhang, ICDM 2024)."""

from itertools import pairwise
from math import sqrt
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn

from skmipl._training import auto
from skmipl._utils.rules import BOOLEAN, NON_NEGATIVE, POSITIVE, POSITIVE_INT
from skmipl.base import AttentionObjective, BaseAttentionClassifier, Batch, parameters
from skmipl.base._attention import ANNEALED
from skmipl.mipl._published import Cell, attention_settings, from_published
from skmipl.nn._attention import AttentionNetwork
from skmipl.nn._losses import cross_entropy, uniform
from skmipl.nn._networks import Output
from skmipl.nn._standardized import StandardizedHead, Standardizer

_PUBLISHED_LR = {"MNIST": [0.005, 0.005, 0.0085]}
_CHOSEN_LR = 0.005  # from the paper's grid, for the cells that it does not publish
_EPSILON = torch.finfo(torch.float32).eps


def _perceptron(*widths: int) -> nn.Sequential:
    """Return ReLU layers and a sigmoid output, initialised as the authors do."""
    layers = nn.Sequential()
    for n_in, n_out in pairwise(widths[:-1]):
        hidden = nn.Linear(n_in, n_out)
        nn.init.kaiming_uniform_(hidden.weight)
        nn.init.uniform_(hidden.bias, 0, 0.1)
        layers.extend([hidden, nn.ReLU(inplace=True)])
    return layers.extend([nn.Linear(widths[-2], widths[-1]), nn.Sigmoid()])


class _VariationalLoss(AttentionObjective["ProMIPLClassifier"]):
    follows_predictions = False

    def build(self, network: AttentionNetwork) -> None:
        n_classes, inner = self.settings.n_classes, self.estimator.auxiliary_dim
        n_inputs = network.head.in_features + n_classes
        self.inference = _perceptron(n_inputs, inner, 2 * inner, inner, n_classes)
        self.generator = _perceptron(n_inputs, inner, 2 * inner, n_classes)
        self.rate_factors["generator.*"] = self.estimator.generator_lr_factor
        if self.settings.parameters["standardize_generator"]:
            self.scaling = Standardizer(network.head.in_features)
            last = cast(nn.Linear, self.generator[-2])
            self.generator[-2] = StandardizedHead(last, torch.full((n_classes,), -1.0))

    def before_epoch(self, network: AttentionNetwork) -> None:
        head = self.generator[-2]
        # The lower the sigmoid's mean input, the sharper the label weights become. That must
        # precede memorising on vectors, and must wait for the encoder on images.
        if isinstance(head, StandardizedHead) and len(self.settings.shape) != 3:
            head.offset.fill_(-2 - 8 * self.over_training(0, 1) ** 2)

    def losses(self, output: Output, batch: Batch) -> Tensor:
        weights, bags = self.weights(batch), output.embedding
        if self.settings.parameters["standardize_generator"]:
            bags = self.scaling(bags)
        posterior = self.inference(torch.cat([bags, weights], dim=1)) * weights
        q = posterior.clamp(_EPSILON, 1 - _EPSILON)
        label = (1.5 * (q.logit() + torch.rand_like(q).logit(_EPSILON))).sigmoid()
        generated = self.generator(torch.cat([bags, label], dim=1))
        self.move_weights(batch, uniform(generated.detach().clamp(min=1e-30) * batch.candidates))

        fit = cross_entropy(output.logits.log_softmax(dim=1), posterior.detach())
        entropy = -(q * q.log() + (1 - q) * (-q).log1p()).mean(dim=1)
        reconstruction = cross_entropy(generated.log_softmax(dim=1), weights)
        return (
            fit
            - self.estimator.entropy_weight * entropy
            + self.estimator.reconstruction_weight * reconstruction
        )


def _learning_rate(problem: auto.Problem) -> float:
    caution = 1 if problem.images else min(1, sqrt(problem.n_examples / 600))
    return auto.learning_rate(problem) * caution


def _published(cell: Cell) -> dict[str, Any]:
    return attention_settings(cell) | {
        "lr": cell.look_up(_PUBLISHED_LR, _CHOSEN_LR),
        "lr_schedule": "constant" if cell.images or cell.crc else "cosine",
        "entropy_weight": 1.0,
        "reconstruction_weight": 1.0,
        "generator_lr_factor": 1.0,
        "auxiliary_dim": 256,
        "standardize_generator": False,
        "max_epochs": 100 if cell.images else 300 if cell.crc else 200,
        "temperature": 5.0,
        "min_temperature": 0.5 if cell.crc else 0.05,
        "temperature_decay": 1.0 if cell.images else 0.95,
    }


@parameters
class ProMIPLClassifier(BaseAttentionClassifier):
    """Classify bags by a variational model of how their candidate sets arise.

    The true label is latent. An inference network estimates it from the pooled bag and its
    label weights, and the classifier learns from that estimate. A generator reconstructs the
    label weights from a relaxed draw of the label, and they move towards its output. Both
    extra networks serve only in training. This is the form of the authors' program; the
    paper's cannot be computed as printed, since its attention divides by zero.

    The defaults are ours: 16 bags a step, AdamW, gated attention, a plain softmax head and
    narrow, standardised extra networks. On fewer than 600 bags of vectors the automatic learning
    rate is lowered, or the label weights would lock on to early guesses. :meth:`from_paper` takes
    one bag a step for 100 to 300 epochs of SGD, with tied attention weights and a bounded head.

    Parameters
    ----------
    entropy_weight : float, default=0.1
        The weight of the entropy of the inferred label.
    reconstruction_weight : float, default=0.01
        The weight of the generator's loss. Under Adam the generator learns at any weight, and a
        large one lets the encoder memorise the label weights.
    generator_lr_factor : float, default=3.0
        The learning rate of the generator, relative to ``lr``.
    standardize_generator : bool, default=True
        Whether the extra networks see the pooled vectors standardised over a batch, and the
        generator holds each class's mean score low, and on vectors ever lower. This scaling is
        ours. Without it the generator gives every candidate 1, which leaves the label weights
        uniform, or gives a class 0 in every bag.
    auxiliary_dim : int, default=64
        The width of the inference network and the generator. Their second layers are twice
        as wide.
    weight_decay : float or "auto", default="auto"
        Decoupled for "adamw", where "auto" is 0.05 for images, and for vectors 50 over the
        number of bags, from 0.05 to 0.35. Other optimisers add it to the gradient, and "auto"
        is then 0.0001.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    Y.-F. Yang, W. Tang and M.-L. Zhang, "ProMIPL: a probabilistic generative model for
    multi-instance partial-label learning", ICDM 2024.

    Examples
    --------
    >>> from skmipl import ProMIPLClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> bags = make_mipl_bags(n_bags=300, random_state=0)
    >>> model = ProMIPLClassifier(max_epochs=12, random_state=0)
    >>> model = model.fit(bags.data[:200], bags.candidates[:200])
    >>> model.score(bags.data[200:], bags.target[200:]) > 0.9
    True
    """

    entropy_weight: float = 0.1
    reconstruction_weight: float = 0.01
    generator_lr_factor: float = 3.0
    standardize_generator: bool = True
    auxiliary_dim: int = 64
    pooling: str = "annealed"
    temperature: float = 1.0
    min_temperature: float = 0.1
    temperature_decay: float | str = "auto"
    weight_decay: float | str = "auto"

    _objective: ClassVar = _VariationalLoss
    _auto: ClassVar = {
        "max_epochs": lambda p: (auto.epochs(30, 1300) if p.images else auto.epochs(40, 400))(p),
        "lr": _learning_rate,
        "weight_decay": auto.decay_by_bags,
    }
    _rules: ClassVar = ANNEALED | {
        "entropy_weight": NON_NEGATIVE,
        "reconstruction_weight": NON_NEGATIVE,
        "generator_lr_factor": POSITIVE,
        "standardize_generator": BOOLEAN,
        "auxiliary_dim": POSITIVE_INT,
    }

    from_paper = from_published(_published)
