"""MIMLClassifier, our own method."""

from math import ceil
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from skmipl._core.classifier import TrainingSet
from skmipl._evidence.stages import CALIBRATION_FRACTION, MOST_RARE
from skmipl._labels.parsing import discover_labels
from skmipl._training import auto
from skmipl._training.scaling import evenly_spaced, measure_gently
from skmipl._training.start import Stage
from skmipl._utils import rules as rule
from skmipl._utils.messages import name_items, warn
from skmipl.bags import Bags
from skmipl.base import BaseBagClassifier, Settings, parameters
from skmipl.base._instances import InstanceEvidence
from skmipl.base._positive_losses import OBJECTIVES, LossOptions
from skmipl.exceptions import FitWarning
from skmipl.miml._network import PresenceNetwork
from skmipl.miml._objective import chosen_objective


@parameters
class MIMLClassifier(BaseBagClassifier, InstanceEvidence, LossOptions):
    r"""Learn which labels a bag has, where it may have several or none.

    A network gives instance :math:`j` a chance :math:`r_{jc}` of being of class :math:`c`, by a
    softmax over the classes and background. A bag has a label if any instance is of that class,
    which has the chance

    .. math::

        1 - \prod_j (1 - r_{jc}).

    It is trained by the cross-entropy of each known label, and calibrated on held-out bags.
    Bags of more than 128 instances are screened for the few that may tell, as in
    :class:`~skmipl.mipl.MIPLClassifier`, and only their 16 highest scores count.

    Parameters
    ----------
    loss : {"bce", "an", "an-ls", "wan", "epr", "role", "em", "em-apl"}, default="bce"
        "bce" takes each list as complete. The others are for lists that name only some of the true
        labels, perhaps one, and are those of :class:`~skmipl.spmll.SinglePositiveClassifier`. To
        them, 0 and NaN both mean unknown, and their probabilities are not calibrated.
    expected_labels : float, default=None
        For those losses, your guess of the mean number of true labels of a bag. The probabilities
        are shifted to add up to it.
    class_weight : dict, "balanced" or None, default=None
        Each bag counts with the mean weight of its labels, and one without any with 1.
    context : bool or "auto", default="auto"
        Whether an instance is judged with the rest of its bag in view, through a term on its logits
        that the whole bag shares. "auto" is True unless a training bag is larger than 128.
    calibration_fraction : float, default=0.1
        The share of the bags that is held out for most of the epochs, to calibrate the
        probabilities. They then join the training. That needs 100 bags at the default.
    instance_dropout : float or "auto", default="auto"
        The share of each bag that is left out of a training step. "auto" is 0 for "bce" and for
        large bags. Otherwise it is 0.4, against memorising which label happened to be given.
    encoder : {"auto", "linear", "mlp", "cnn", "lenet"} or torch.nn.Module, default="auto"
        Maps each instance to a vector. "auto" is "cnn" for images, "mlp" for up to 64 features, and
        "linear" for more. A module is copied, and trained from its present weights.
    embedding_dim : int, default=160
        The width of a built-in encoder.
    dropout : float or "auto", default="auto"
        The dropout rate after a built-in encoder. "auto" is 0.1 for up to 64 features, or else 0.3.
    standardize : bool, default=True
        Whether to centre and scale the instances, as ``MIPLClassifier`` does. Features that are
        mostly 0, such as word counts, are tamed by their ranks too.
    augmentation : str, callable or None, default="auto"
        Random changes to the standardised instances. "auto" is "shift" for images, "corrupt" for
        up to 64 features, and "mask" for more.
    max_epochs : int or "auto", default="auto"
        The number of passes over the data. "auto" is 15, or more on small data, to take 800 steps.
        The single-positive losses take 60 % of that, unless the bags are large.
    weight_decay : float or "auto", default="auto"
        Decoupled for "adamw", where "auto" is 0.05 for images, 0.1 for up to 64 features and 0.5
        for more. Other optimisers add it to the gradient, and "auto" is then 0.0001.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    The method is our own.

    The problem is that of Z.-H. Zhou and M.-L. Zhang, "Multi-instance
    multi-label learning with application to scene classification", NIPS 2006.

    Examples
    --------
    >>> import numpy as np
    >>> from skmipl import MIMLClassifier
    >>> owl, wren, wind = np.eye(3)
    >>> bags = [[owl, wind], [wind, wren, owl], [wren, wind], [wind, wind]] * 10
    >>> lists = [{"owl"}, {"owl", "wren"}, {"wren"}, set()] * 10
    >>> model = MIMLClassifier(max_epochs=40, random_state=0).fit(bags, lists)
    >>> model.predict([[wren, wind], [wind]])
    array([[0, 1],
           [0, 0]])
    >>> model.predict_instances([[wren, owl]])[0].tolist()
    ['wren', 'owl']
    """

    loss: str = "bce"
    context: bool | str = "auto"
    calibration_fraction: float = 0.1
    instance_dropout: float | str = "auto"
    embedding_dim: int = 160
    dropout: float | str = "auto"
    batch_size: int = 24
    weight_decay: float | str = "auto"

    _large_ = False  # whether a training bag needed the screen
    _objective: ClassVar = chosen_objective
    _auto: ClassVar = {
        "encoder": auto.by_width("mlp", "linear", "cnn"),
        "augmentation": auto.by_width("corrupt", "mask", "shift"),
        "dropout": auto.by_width(0.1, 0.3, 0.3),
        "instance_dropout": lambda problem: 0.0,
        "max_epochs": auto.epochs(15, steps=800),
        "weight_decay": auto.decay(auto.by_width(0.1, 0.5, 0.05)),
    }
    _rules: ClassVar = {
        "loss": rule.one_of("bce", *OBJECTIVES),
        "context": rule.BOOLEAN | rule.one_of("auto"),
        "calibration_fraction": CALIBRATION_FRACTION,
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from bags and their lists of labels.

        Parameters
        ----------
        X : Bags or sequence of bags
            The training bags.
        y : array-like of shape (n_bags, n_classes), or sequence of length n_bags
            A matrix with 1 for present, 0 for absent, and NaN for unknown. Or label sets,
            which may be empty.
        sample_weight : array-like of shape (n_bags,), default=None
            The relative weight of each bag. Weight 0 is the same as leaving it out.
        groups : array-like of shape (n_bags,), default=None
            Groups, such as recording sites, that an inner split must not divide.

        Returns
        -------
        self
            The fitted classifier.
        """
        return super().fit(X, y, sample_weight, groups)

    def _present(self, log_proba: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        predicted = self._choose(log_proba) > 0
        if known is None:
            return predicted
        return np.where(np.isnan(known) if self.loss == "bce" else known != 1, predicted, known > 0)

    def _read_labels(self, y: Any, classes: Any) -> tuple[np.ndarray, np.ndarray]:
        if getattr(y, "shape", ())[1:] == (1,):
            raise ValueError(
                "y has one column. For one yes-or-no label, use AttentionMILClassifier. For one "
                "label of each bag, pass y.ravel()."
            )
        labels, classes = discover_labels(y, classes, several=True)
        if _marks_absence_by_minus_one(y, labels):
            raise ValueError(
                "y marks absent labels with -1, which scikit-learn's scorers count as present. "
                "Pass np.maximum(y, 0), and use NaN for what is unknown."
            )
        never_absent = (labels != 0).all(axis=0) & np.isnan(labels).any(axis=0)
        if self.loss == "bce" and never_absent.any():
            warn(
                f"No bag is known to lack the {name_items('label', classes[never_absent])}, so the "
                "model cannot learn where it is absent. If only some true labels are named, choose "
                "a loss for that, such as loss='wan'.",
                FitWarning,
            )
        self._check_expected(len(classes))
        return labels if self.loss == "bce" else labels > 0, classes

    def _fit(self, data: TrainingSet, stage: Stage = dict) -> np.ndarray:
        if not self._starts_warm():
            self._large_ = bool(data.bags.sizes.max() > MOST_RARE)
        return super()._fit(
            data, lambda decided: stage(decided | self._against_memorising(decided))
        )

    def _against_memorising(self, decided: dict[str, Any]) -> dict[str, Any]:
        """Keep single-positive losses from learning which label happened to be given."""
        changes: dict[str, Any] = {}
        if self.loss != "bce" and not self._large_:
            changes = {"instance_dropout": 0.4, "max_epochs": ceil(decided["max_epochs"] * 0.6)}
        return {name: value for name, value in changes.items() if getattr(self, name) == "auto"}

    def _measure(self, bags: Bags, settings: Settings) -> tuple[np.ndarray, ...]:
        are_counts = (
            np.mean(evenly_spaced(bags, 100).pack() == 0) > 0.8 and settings.shape[0] <= 4096
        )
        return measure_gently(bags, settings.shape, by_rank=are_counts)

    def _make_network(self, settings: Settings) -> PresenceNetwork:
        context = not self._large_ if self.context == "auto" else bool(self.context)
        encoder, width = settings.make_encoder(smooth=True)
        return PresenceNetwork(encoder, width, settings.n_classes, context, self._large_)


def _marks_absence_by_minus_one(y: Any, labels: np.ndarray) -> bool:
    try:
        values = np.asarray(y.toarray() if sparse.issparse(y) else y, dtype=float)
    except (TypeError, ValueError):  # label sets
        return False
    return values.shape == labels.shape and bool(((values == -1) & (labels == 0)).any())
