"""MIPLClassifier, our own method. The manual derives it."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from skmipl import _validation as rule
from skmipl._classifier import TrainingSet
from skmipl._declaration import parameters
from skmipl._training.batches import Batch
from skmipl._training.class_weight import estimate_class_shares
from skmipl._training.estimator import Adjustment
from skmipl._training.objective import Objective
from skmipl._training.scaling import Scaling, measure_knots
from skmipl._training.selection import Selector
from skmipl.bags import Bags
from skmipl.mipl._base import DecayByBags
from skmipl.mipl._leave_one_out import best_sharpness
from skmipl.model_selection import CandidateShuffleSplit
from skmipl.nn._encoders import DENSE_ENCODERS
from skmipl.nn._evidence import EvidenceNetwork, at_least_one
from skmipl.nn._losses import restrict

_CALIBRATE_AT = 0.7  # of the epochs; the bags held out for it then join the others
_FEWEST_HELD_OUT = 10
_WIDE = 64  # features; beyond this, two layers memorise the bags
_LOG_SHARPNESS = np.linspace(-1.5, 1.5, 61)
_LOG_PRIOR = -((_LOG_SHARPNESS / 0.3) ** 2) / 2  # a few candidate sets say little


def _sharpness(logits: np.ndarray, candidates: np.ndarray, weight: np.ndarray) -> float:
    return best_sharpness(logits, candidates, weight, np.exp(_LOG_SHARPNESS), _LOG_PRIOR)


class _EvidenceLoss(Objective):
    log_prior: Tensor  # (n_samples, n_classes)
    waiting: Tensor  # (n_samples,), the bags that are held out for now

    def build(self, network: EvidenceNetwork) -> None:
        seed = int(torch.randint(2**31, ()))
        self.selector = Selector(self.data, self.settings.instance_share, seed)
        self.register_buffer("log_prior", torch.zeros_like(self.label_weights))
        self.register_buffer("waiting", torch.zeros_like(self.data.candidates[:, 0]))

    def start(self, held_out: np.ndarray) -> None:
        """Take the first label weights as the prior, and set some bags aside."""
        self.log_prior = self.label_weights.clamp(min=1e-6).log()
        self.waiting[held_out] = True

    def forward(self, network: EvidenceNetwork, batch: Batch) -> tuple[Tensor, Tensor]:
        some = self.selector.select(batch, self.data.instance_ids(batch))
        evidence = network.evidence(network.encoder(self.augmented(some.instances)), some.bag_sizes)
        self.selector.record(some, evidence.amax(dim=1))
        # Dividing by the whole chance would be unbiased, but lets a surprise swamp its bag.
        logits = at_least_one(some.segments.sum(evidence * some.chances.rsqrt()))
        fading = 1 - (self.epoch + batch.position) / self.settings.max_epochs
        prior = torch.where(batch.candidates, fading * self.log_prior[batch.index], -torch.inf)
        joint = logits.log_softmax(dim=1) + prior.log_softmax(dim=1)
        self.move_weights(batch, joint.softmax(dim=1))
        return self.average(-joint.logsumexp(dim=1) * ~self.waiting[batch.index], batch), logits

    def after_step(self, network: Any, batch: Batch, logits: Tensor) -> None:
        """Do nothing: the label weights only report the posterior."""

    def after_epoch(self, network: EvidenceNetwork) -> None:
        self.selector.update_chances()
        if self.epoch + 1 >= _CALIBRATE_AT * self.settings.max_epochs and self.waiting.any():
            self._calibrate(network)

    def after_training(self, network: EvidenceNetwork) -> None:
        if self.waiting.any():  # a callback stopped the training
            self._calibrate(network)
        logits = self.over_all(lambda batch: network(batch.instances, batch.segments).logits)
        self.label_weights.copy_(restrict(logits, self.data.candidates))

    def _calibrate(self, network: EvidenceNetwork) -> None:
        def outputs(batch: Batch) -> Tensor:
            logits = network(batch.instances, batch.segments).logits
            return torch.column_stack([self.weigh(logits.new_ones(len(batch)), batch), logits])

        rows = self.waiting.cpu().numpy().nonzero()[0]
        held_out = self.over_all(outputs, rows).double().cpu().numpy()
        candidates = self.data.candidates[self.waiting].cpu().numpy()
        network.sharpness.fill_(_sharpness(held_out[:, 1:], candidates, held_out[:, 0]))
        self.waiting.fill_(False)


@parameters
class MIPLClassifier(DecayByBags):
    r"""Classify bags by the evidence of their instances, after leave-one-out disambiguation.

    This is the estimator to try first. It is our own method, and unpublished.

    A regression first predicts each training bag from all the others, which gives a prior on
    its candidates. A network then gives each instance
    an evidence :math:`e_{jc} \ge 0` for each class, against background. The logit of a class is

    .. math::

        \log\bigl(\exp \textstyle\sum_j e_{jc} - 1\bigr),

    the log odds that the bag holds some of its instances, rather than background alone.
    Training maximises the probability of the candidate sets under the prior, which fades out.
    The probabilities are calibrated on the candidates of held-out bags. Nothing is pooled, so
    :meth:`attention` is each instance's share of the evidence, and :meth:`embed` the mean encoding
    under those shares; neither enters a prediction.

    Parameters
    ----------
    instance_share : float, default=0.45
        About this share of a bag enters a training step, mostly the instances that last showed
        evidence. 1 takes all, which is slower. Small bags, and all bags in prediction, are
        seen whole.
    calibration_fraction : float, default=0.1
        The share of the bags that is held out for 70 % of the epochs, to choose the sharpness
        of the probabilities. They then join the training. With early stopping its
        validation bags serve instead. Nothing is calibrated at 0, on fewer than 10 bags, or if
        whole groups cannot be spared. At most 0.5.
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
        Whether to centre and scale each feature, or each channel of images. A feature is then
        averaged with the normal score of its rank, which tames long tails.
    augmentation : str, callable or None, default="auto"
        Random changes to the standardised instances: "shift", "distort", "noise", "corrupt", or
        a function of a tensor. "auto" is "shift" for images, "noise" for up to 64 features, and
        "corrupt" for more.
    lr : float or "auto", default="auto"
        The peak learning rate. "auto" is 0.005 for fully connected encoders, falling with the
        square root of the number of features beyond 64, and 0.003 for others.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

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

    instance_share: float = 0.45
    calibration_fraction: float = 0.1
    init: str = "leave_one_out"
    instance_dropout: float = 0.35
    embedding_dim: int = 160
    dropout: float | str = "auto"  # type: ignore[assignment]
    batch_size: int = 24

    _objective: ClassVar = _EvidenceLoss
    _least: ClassVar = (30, 600)
    _auto: ClassVar = {"augmentation": ("noise", "shift"), "dropout": (0.1, 0.3)}
    _rules: ClassVar = {
        "instance_share": rule.Rule(
            "a number in (0, 1]", lambda v: rule.POSITIVE.allows(v) and v <= 1
        ),
        "calibration_fraction": rule.Rule(
            "a number in [0, 0.5]", lambda v: rule.BELOW_ONE.allows(v) and v <= 0.5
        ),
        "instance_dropout": rule.BELOW_ONE,
        "dropout": rule.BELOW_ONE | rule.one_of("auto"),
    }

    def predict_instances(self, X: Any, background: Any = None) -> list[np.ndarray]:
        """Label each instance with the predicted class of its bag, or as background.

        An instance takes the class if that is more likely than not, given that the bag has it.
        These are the most telling instances: where positives are many, most are missed, so do not
        estimate proportions from them.

        Parameters
        ----------
        X : Bags or sequence of bags
            The bags.
        background : object, default=None
            The label of background instances, such as -1 or "background". It must not be a class.

        Returns
        -------
        list of ndarray of shape (n_instances,)
            One array per bag. Its type is object unless ``background`` is of the same kind as
            the classes, text or number.
        """
        scores, classes = self.instance_scores(X), self.classes_.tolist()
        if background in classes:
            raise ValueError(f"background={background!r} is one of the classes. Choose another.")
        alike = background is not None and isinstance(background, str) == isinstance(
            classes[0], str
        )
        names = np.array([*classes, background], dtype=None if alike else object)
        labels = []
        for evidence in scores:
            best = evidence.sum(axis=0).argmax()
            chances = np.expm1(-evidence[:, best]) / np.expm1(-evidence[:, best].sum())
            labels.append(names[np.where(chances > 0.5, best, -1)])
        return labels

    def _fit(self, data: TrainingSet, adjust: Adjustment = dict) -> np.ndarray:
        label_weights = super()._fit(data, adjust)
        validation = data[np.flatnonzero(~label_weights.any(axis=1))]
        if self.calibration_fraction and len(validation.bags) >= _FEWEST_HELD_OUT:
            logits = self._log_proba(validation.bags)
            weight = validation.sample_weight / data.sample_weight.mean()
            self.net_.module_.sharpness.fill_(_sharpness(logits, validation.candidates, weight))
        return label_weights

    def _resolve_settings(self, train: TrainingSet) -> dict[str, Any]:
        settings = super()._resolve_settings(train)
        if len(settings["shape"]) == 1 and settings["shape"][0] > _WIDE:
            gentler = {"encoder": "linear", "augmentation": "corrupt"}
            settings |= {name: v for name, v in gentler.items() if getattr(self, name) == "auto"}
        if self.lr == "auto" and settings["encoder"] in DENSE_ENCODERS:
            settings["lr"] /= 2
        return settings

    def _measure(self, bags: Bags, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
        moments = super()._measure(bags, shape)
        return (
            moments if len(shape) > 1 else (*moments, measure_knots(bags, Scaling(shape, *moments)))
        )

    def _start_objective(self, objective: Any, train: TrainingSet, seed: int) -> None:
        super()._start_objective(objective, train, seed)
        objective.start(self._calibration_rows(train, seed))

    def _calibration_rows(self, train: TrainingSet, seed: int) -> np.ndarray:
        """Return the bags to hold out, unless they are too few or cannot be spared."""
        wanted, none = self.calibration_fraction * len(train.bags), np.arange(0)
        undivided = train.groups is not None and not np.ptp(train.groups)
        if self.early_stopping or undivided or wanted < _FEWEST_HELD_OUT:
            return none
        split = CandidateShuffleSplit(1, test_size=self.calibration_fraction, random_state=seed)
        kept, rows = next(split.split(train.bags, train.candidates, train.groups))
        if train.groups is None:
            return rows
        whole, left = (
            estimate_class_shares(p.candidates, p.sample_weight) for p in (train, train[kept])
        )
        drained = (left < whole / 2) & (whole * len(train.bags) >= 5)
        return rows if _FEWEST_HELD_OUT <= len(rows) <= 2 * wanted and not drained.any() else none

    def _encoder_options(self, settings: Any) -> dict[str, Any]:
        return {"smooth": True}

    def _make_network(self, settings: Any) -> EvidenceNetwork:
        return EvidenceNetwork(*self._make_encoder(settings), settings.n_classes)
