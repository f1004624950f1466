"""MIPLClassifier, our own method. The manual derives it."""

from math import ceil
from typing import Any, ClassVar

import numpy as np
from scipy.special import log_softmax

from skmipl._core.classifier import TrainingSet
from skmipl._evidence.losses import evidence_loss
from skmipl._evidence.network import EvidenceNetwork
from skmipl._evidence.stages import CALIBRATION_FRACTION
from skmipl._training import auto
from skmipl._training.scaling import WIDE, measure_gently
from skmipl._training.start import Stage
from skmipl._utils import rules as rule
from skmipl._utils.messages import warn_that_nothing_was_learnt
from skmipl.bags import Bags
from skmipl.base import BaseBagClassifier, BaseCandidateClassifier, Settings, parameters
from skmipl.base._instances import InstanceEvidence
from skmipl.nn._encoders import DENSE_ENCODERS


def _learning_rate(problem: auto.Problem) -> float:
    """Go slowly where the network could memorise the bags, or settle on its first guesses."""
    is_risky = problem.shape[0] > WIDE or problem.init == "uniform"
    slowdown = 2 if is_risky and problem.encoder in DENSE_ENCODERS else 1
    return auto.learning_rate(problem) / slowdown


@parameters
class MIPLClassifier(BaseBagClassifier, InstanceEvidence, BaseCandidateClassifier):
    r"""Classify bags by the evidence of their instances, after leave-one-out disambiguation.

    It is our own method, and unpublished. :class:`~skmipl.ensemble.AutoMIPLClassifier` blends
    five of these with a kernel machine, where they help.

    Regressions first predict each training bag from all the others, which gives a prior on its
    candidates. A network then gives each instance an evidence :math:`e_{jc} \ge 0` for each class,
    against background. The logit of a class is

    .. math::

        \log\bigl(\exp \textstyle\sum_j e_{jc} - 1\bigr),

    the log odds that the bag holds some of its instances, rather than background alone.
    Training maximises the probability of the candidate sets under the prior, which fades out.
    The probabilities are calibrated on the candidates of held-out bags, and a warning says if
    those are predicted no better than by the class frequencies. Nothing is pooled, so
    :meth:`attention` is each instance's share of the evidence, and :meth:`embed` the mean encoding
    under those shares; neither enters a prediction.

    If the bags are large and a sample of each does not tell its class, the evidence counts as
    rare. A screen then picks a few likely instances of each bag to train on, and the sum takes
    only the 16 highest scores. ``init="uniform"`` turns this off.

    Parameters
    ----------
    instance_fraction : float, default=0.45
        About this share of a bag enters a training step, mostly the instances that last showed
        evidence. 1 takes all, which is slower. Small bags, and all bags in prediction, are
        seen whole. A bag is first sampled down to 512. Rare evidence does not use this.
    calibration_fraction : float, default=0.1
        The share of the bags that is held out for most of the epochs, to choose the sharpness
        of the probabilities. They then join the training. With early stopping its validation
        bags serve instead. Nothing is calibrated at 0, on fewer than 10 bags, or if
        whole groups cannot be spared. At most 0.5.
    in_ensemble : bool, default=False
        Whether this is one of several networks whose predictions are averaged, which forgives a
        shorter training. "auto" then takes about 70 % of its epochs, or 35 % on images, and
        training ends early if the loss settles near 0. Rare evidence is learnt from 48 instances
        of a bag at a time, instead of 128. ``label_distributions_`` are those of the last steps.
    instance_dropout : float, default=0.35
        The share of each bag that is left out of a training step whatever its evidence, so that
        every positive instance has to count.
    encoder : {"auto", "linear", "mlp", "cnn", "lenet"} or torch.nn.Module, default="auto"
        Maps each instance to a vector. "auto" is the small "cnn" for images, the two GELU layers
        of "mlp" for up to 64 features, and the one of "linear" for more. A module is copied, and
        trained from its present weights.
    embedding_dim : int, default=160
        The width of a built-in encoder.
    dropout : float or "auto", default="auto"
        The dropout rate after a built-in encoder. "auto" is 0.3 for images and 0.1 otherwise.
    standardize : bool, default=True
        Whether to centre and scale each feature, or each channel of images. Each of up to 64
        features is then averaged with the normal score of its rank, which tames long tails. More
        features keep the root of their relative spread, if they seem to share a unit.
    augmentation : str, callable or None, default="auto"
        Random changes to the standardised instances: "shift", "distort", "noise", "jitter",
        "corrupt", "mask", or a function of a tensor. "auto" is "shift" for images, "noise" for up
        to 64 features, and "jitter" for more, or for rare evidence.
    lr : float or "auto", default="auto"
        The peak learning rate. "auto" is 0.01 for up to 64 features, half of that falling with the
        square root of their number for more, and 0.003 for other encoders. Rare evidence
        multiplies it by 1.5, or by 4 for more than 64 features, and ``init="uniform"`` always
        takes the lower rate.
    max_epochs : int or "auto", default="auto"
        The number of passes over the data. It also sets the pace of the schedules. "auto" is 19,
        or up to 200 on small data, to take 600 steps.
    weight_decay : float or "auto", default="auto"
        Decoupled for "adamw", where "auto" is 0.05 for images, and for vectors 50 over the
        number of bags, from 0.05 to 0.35. Other optimisers add it to the gradient, and "auto"
        is then 0.0001.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}
    rare_evidence_ : bool
        Whether the fit found, or presumed, that only a few instances of a bag tell its class.

    Examples
    --------
    >>> from skmipl import MIPLClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> bags = make_mipl_bags(n_bags=300, r=2, random_state=0)
    >>> model = MIPLClassifier(random_state=0).fit(bags.data[:200], bags.candidates[:200])
    >>> model.score(bags.data[200:], bags.target[200:]) > 0.9
    True
    >>> labels = model.predict_instances(bags.data[200:], background=-1)
    """

    __module__ = "skmipl.mipl"  # also for a stack, which need not import that package

    instance_fraction: float = 0.45
    calibration_fraction: float = 0.1
    in_ensemble: bool = False
    init: str = "leave_one_out"
    instance_dropout: float = 0.35
    embedding_dim: int = 160
    dropout: float | str = "auto"
    batch_size: int = 24
    weight_decay: float | str = "auto"

    _takes_weights: ClassVar = True
    _objective: ClassVar = evidence_loss
    _auto: ClassVar = {
        "encoder": auto.by_width("mlp", "linear", "cnn"),
        "augmentation": auto.by_width("noise", "jitter", "shift"),
        "dropout": auto.by_kind(0.1, 0.3),
        "max_epochs": auto.epochs(19, steps=600),
        "lr": _learning_rate,
        "weight_decay": auto.decay_by_bags,
    }
    _rules: ClassVar = {
        "instance_fraction": rule.Rule(
            "a number in (0, 1]", lambda v: rule.POSITIVE.allows(v) and v <= 1
        ),
        "calibration_fraction": CALIBRATION_FRACTION,
        "in_ensemble": rule.BOOLEAN,
    }

    def _fit(self, data: TrainingSet, stage: Stage = dict) -> np.ndarray:
        def shortened(decided: dict[str, Any]) -> dict[str, Any]:
            is_rare = data.bags._prepared is not None and data.bags._prepared["rare"]
            share = 0.6 if is_rare else 0.36 if len(decided["shape"]) == 3 else 0.72
            full = decided["max_epochs"]
            return stage(decided | {"max_epochs": max(ceil(share * full), min(full, 15))})

        is_short = self.in_ensemble and self.max_epochs == "auto"
        return super()._fit(data, shortened if is_short else stage)

    def _measure(self, bags: Bags, settings: Settings) -> tuple[np.ndarray, ...]:
        if bags._prepared and (shared := bags._prepared["scaling"]).shape == settings.shape:
            moments = shared.mean, shared.scale, shared.knots
            return tuple(part for part in moments if part is not None)
        return measure_gently(bags, settings.shape)

    def _make_network(self, settings: Settings) -> EvidenceNetwork:
        encoder, width = settings.make_encoder(smooth=True)
        is_rare = vars(self).get("rare_evidence_", False)  # a first fit has yet to find out
        return EvidenceNetwork(encoder, width, settings.n_classes, is_rare)

    def _explain(self, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
        logits, evidence = self._evaluate(bags, EvidenceNetwork.explain)
        return log_softmax(logits, axis=1), evidence

    def _log_proba(self, bags: Bags) -> np.ndarray:
        return log_softmax(self._evaluate(bags, lambda n, *batch: n.explain(*batch)[0]), axis=1)

    def _finish(self, data: TrainingSet, label_weights: np.ndarray) -> None:
        self.rare_evidence_ = self.net_.module_.offset is not None
        if self.net_.criterion_.learnt_nothing:
            warn_that_nothing_was_learnt(self)
        super()._finish(data, label_weights)
