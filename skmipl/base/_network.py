"""The base class of every neural classifier: its parameters, its fit and its stored state."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import torch
from skorch.history import History
from torch import nn

from skmipl._core.classifier import Classifier, TrainingSet
from skmipl._training import auto
from skmipl._training.assembly import assemble_net
from skmipl._training.callbacks import copy_callbacks
from skmipl._training.checkpoint import FOLDER, first_seed
from skmipl._training.inference import Readout, evaluate
from skmipl._training.net import PackedNet
from skmipl._training.objective import Objective, link_of
from skmipl._training.optimizers import OPTIMIZERS, SCHEDULES, OptimizerFactory
from skmipl._training.runtime import interruptible, seeded, trainable
from skmipl._training.scaling import Scaling, measure
from skmipl._training.settings import Settings
from skmipl._training.start import Stage, as_decided, hold_out, prepare_net
from skmipl._training.state import plain_history
from skmipl._utils import rules as rule
from skmipl._utils.declaration import parameters
from skmipl._utils.validation import make_rng
from skmipl.bags import Bags
from skmipl.base._candidates import BaseCandidateClassifier
from skmipl.base._exact import BaseExactClassifier
from skmipl.base._multilabel import BaseMultiLabelClassifier
from skmipl.nn._augmentation import AUGMENTATIONS, Augmentation
from skmipl.nn._devices import CPU, resolve_device
from skmipl.nn._encoders import ENCODERS
from skmipl.nn._networks import Network

_LABEL_BASES = BaseCandidateClassifier, BaseExactClassifier, BaseMultiLabelClassifier
DEVICE = rule.instance_of(str | torch.device, "'auto' or a torch device")
OPTIMIZER = rule.one_of(*OPTIMIZERS) | rule.CALLABLE
_AUGMENTATION = rule.one_of(*AUGMENTATIONS) | rule.CALLABLE | rule.NONE
# Settings that only training needs, and that may hold objects that cannot be stored.
_NOT_STORED = {
    "device": "cpu",
    "callbacks": None,
    "checkpoint": None,
    "optimizer": "adamw",
    "augmentation": None,
    "strong_augmentation": None,
    "random_state": None,
}


@parameters
class BaseNetworkClassifier(Classifier):
    """Base class of classifiers that train a network on the shared loop.

    A method joins it, or :class:`BaseBagClassifier` or :class:`BaseRowClassifier`, with the base
    for its kind of label. It builds a :class:`~skmipl.nn.Network` in ``_make_network(settings)``,
    and names its :class:`Objective` in the class attribute ``_objective``.

    Parameters
    ----------
    encoder : {"auto", "linear", "mlp", "cnn", "lenet"} or torch.nn.Module, default="auto"
        Maps each instance to a vector. "linear" is one ReLU layer and "mlp" two. "cnn" is a
        small strided network for images of any size, and "lenet" the slower one of the MIPL
        papers; both read flat vectors as square grey images. "auto" is "cnn" for images and
        "mlp" otherwise. A module is copied, and trained from its present weights.
    embedding_dim : int, default=64
        The width of that vector. A module of your own sets its own width.
    dropout : float, default=0.2
        The dropout rate after a built-in encoder.
    standardize : bool or "pixels", default=True
        Whether to centre and scale each feature, or each channel of images, by the training
        instances. "pixels" takes each pixel for a feature, which suits aligned images.
    augmentation : str, callable or None, default="auto"
        Random changes to the training data. "shift" moves images by up to 4 % of their side,
        and "distort" also varies their contrast and blanks a patch. "noise" adds slight
        Gaussian noise and "jitter" strong noise, while "corrupt" adds some and hides features.
        "mask" only hides features. "auto" shifts images only. A callable maps a tensor of
        standardised instances to one of the same shape.
    max_epochs : int or "auto", default="auto"
        The number of passes over the data. It also sets the pace of the schedules, so a short
        fit is not the beginning of a long one. "auto" is 30 to 50, or up to 200 on small data,
        to take enough steps: 650 for most methods.
    batch_size : int, default=16
        The number of examples in a step.
    max_batch_instances : int, default=16384
        Closes a batch early to bound its memory. A larger bag is a batch by itself in
        training, and is encoded in chunks in prediction.
    optimizer : {"adamw", "adam", "adamax", "sgd", "nesterov"} or callable, default="adamw"
        Both forms of SGD have momentum 0.9. A callable, such as a torch optimiser class,
        receives the parameters, ``lr`` and ``weight_decay``.
    lr : float or "auto", default="auto"
        The peak learning rate. "auto" suits Adam: 0.01 for fully connected encoders, falling
        with the square root of the number of features beyond 64, and 0.003 for others.
    lr_schedule : str, default="one_cycle"
        "one_cycle" warms up for 30 % of the steps and then decays, and "two_cycles" does much the
        same twice. "cosine" only decays. "step" divides by ten at half and at three quarters of the
        epochs, "halving" halves over every 50, and "constant" does nothing. An ``LRScheduler``
        among the callbacks replaces this.
    weight_decay : float, default=0.05
        Decoupled for "adamw", and added to the gradient otherwise, where it should be far
        smaller.
    class_weight : dict, "balanced" or None, default=None
        Each example counts with the expected weight of its true class, under its current
        label weights. "balanced" inverts the class frequencies estimated from the candidates.
    early_stopping : bool, default=False
        Whether to hold out some examples, stop when their candidate log loss no longer
        improves, and return to the best epoch. No true labels are needed.
    validation_fraction : float, default=0.1
        The share of the examples held out for early stopping.
    n_iter_no_change : int, default=10
        The number of epochs without improvement after which to stop early.
    callbacks : list of skorch callbacks, default=None
        They are copied in ``fit``, with their lists and arrays; the copies that ran are in
        ``net_.callbacks_``. Other objects that they hold, such as a trial or a writer, are shared.
    warm_start : bool, default=False
        Whether another ``fit`` goes on from the fitted weights, on more or corrected data with the
        same features and classes. The scaling is kept, and "auto" takes a quarter of the epochs.
        Earlier steps of a pipeline must not be refitted.
    checkpoint : path, default=None
        A folder in which to save the fit after every epoch. The same call then goes on from
        there. Other data or parameters get another file, so a search may share the folder.
    device : str or torch.device, default="auto"
        "auto" takes a CUDA GPU if there is one, and the CPU otherwise.
    mixed_precision : bool, default=False
        Whether to train the encoder in bfloat16. Pooling, losses and prediction are not.
    verbose : int, default=0
        1 shows a progress bar, and 2 prints skorch's table of epochs instead.
    random_state : int, NumPy generator or None, default=None
        Seeds the weights, batches, dropout and validation split. Global generators are left
        as they were.
    {inherited parameters}

    Other Parameters
    ----------------
    strong_augmentation : str, callable or None, default="auto"
        Makes the strong view, as ``augmentation`` makes the weak one, and takes the same
        values. "auto" is "distort" for images and "corrupt" for tables.

    Attributes
    ----------
    {inherited attributes}
    net_ : skorch.NeuralNet
        The fitted net, with ``module_`` and ``history``.
    n_iter_ : int
        The number of epochs run.
    loss_curve_ : list of float
        The mean training loss of each epoch.

    Examples
    --------
    >>> from skmipl import ELIMIPLClassifier, PRODENClassifier
    >>> from skmipl.base import BaseNetworkClassifier
    >>> [issubclass(c, BaseNetworkClassifier) for c in (ELIMIPLClassifier, PRODENClassifier)]
    [True, True]
    """

    encoder: str | nn.Module = "auto"
    embedding_dim: int | str = 64
    dropout: float | str = 0.2
    standardize: bool | str = True
    augmentation: str | Augmentation | None = "auto"
    max_epochs: int | str = "auto"
    batch_size: int = 16
    max_batch_instances: int = 16384
    optimizer: str | OptimizerFactory = "adamw"
    lr: float | str = "auto"
    lr_schedule: str = "one_cycle"
    weight_decay: float | str = 0.05
    class_weight: Mapping[Any, float] | str | None = None
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 10
    callbacks: list[Any] | None = None
    warm_start: bool = False
    checkpoint: str | PathLike[str] | None = None
    device: str | torch.device = "auto"
    mixed_precision: bool = False
    verbose: int = 0
    random_state: rule.Seed = None

    _roles: ClassVar = {"network"}
    _auto: ClassVar[dict[str, auto.Choice]] = {
        "encoder": auto.by_kind("mlp", "cnn"),
        "augmentation": auto.by_kind(None, "shift"),
        "strong_augmentation": auto.by_kind("corrupt", "distort"),
        "max_epochs": auto.epochs(30, steps=650),
        "lr": auto.learning_rate,
    }
    _rules: ClassVar = {
        "encoder": rule.one_of(*ENCODERS) | rule.instance_of(nn.Module, "a torch module"),
        "embedding_dim": rule.POSITIVE_INT,
        "dropout": rule.BELOW_ONE,
        "standardize": rule.BOOLEAN | rule.one_of("pixels"),
        "augmentation": _AUGMENTATION,
        "strong_augmentation": _AUGMENTATION,
        "max_epochs": rule.POSITIVE_INT,
        "batch_size": rule.POSITIVE_INT,
        "max_batch_instances": rule.POSITIVE_INT,
        "optimizer": OPTIMIZER,
        "lr": rule.POSITIVE,
        "lr_schedule": rule.one_of(*SCHEDULES, "constant"),
        "weight_decay": rule.NON_NEGATIVE,
        "class_weight": rule.instance_of(Mapping, "a dict") | rule.one_of("balanced") | rule.NONE,
        "early_stopping": rule.BOOLEAN,
        "validation_fraction": rule.FRACTION,
        "n_iter_no_change": rule.POSITIVE_INT,
        "callbacks": rule.instance_of(list | tuple, "a list of skorch callbacks") | rule.NONE,
        "warm_start": rule.BOOLEAN,
        "checkpoint": FOLDER,
        "device": DEVICE,
        "mixed_precision": rule.BOOLEAN,
        "verbose": rule.VERBOSE,
        "random_state": rule.SEED,
    }

    @property
    @abstractmethod
    def _objective(self) -> Callable[..., Objective]:
        """The class of the objective, which a subclass sets as a class attribute."""

    @abstractmethod
    def _make_network(self, settings: Settings) -> Network:
        """Build the untrained network around ``settings.make_encoder()``."""

    def embed(self, X: Any) -> np.ndarray:
        """Return the vector from which each example is classified.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples.

        Returns
        -------
        ndarray of shape (n_samples, embedding_dim)
            One vector per example.
        """
        return self._evaluate(
            self._read_examples(X), lambda n, *batch: n.classify(*batch).embedding
        )

    def _fit(self, data: TrainingSet, stage: Stage = dict) -> np.ndarray:
        if not isinstance(self, _LABEL_BASES):
            raise TypeError(
                f"{type(self).__name__} also needs a base for its kind of label, such as "
                "BaseCandidateClassifier."
            )
        device = resolve_device(self.device)
        seed = int(make_rng(first_seed(self)).randint(2**31))
        train, valid = hold_out(self, data, seed)
        earlier = self.net_.module_.state_dict() if hasattr(self, "net_") else None
        with seeded(seed, device), trainable():
            net = prepare_net(self, data[train], data[valid], device, seed, earlier, stage)
            with interruptible():
                objective = net.fit(net.criterion.batches_from).criterion_
            net.without_training(objective.after_training)
        net.train_split = None
        objective.release()
        net.module_.eval().zero_grad()
        self.net_: PackedNet = net
        self.loss_curve_ = [float(row["train_loss"]) for row in net.history if "train_loss" in row]
        self.n_iter_ = len(self.loss_curve_)

        label_weights = np.empty(data.candidates.shape)
        label_weights[train] = objective.label_weights.cpu().numpy()
        if len(valid):
            predicted = np.exp(self._log_proba(data.bags[valid]))
            label_weights[valid] = predicted * np.nan_to_num(data.labels[valid])
        return label_weights

    def _measure(self, bags: Bags, settings: Settings) -> tuple[np.ndarray, ...]:
        """Return the arrays of the scaling."""
        return measure(bags, settings.shape)

    def _starts_warm(self) -> bool:
        return hasattr(self, "net_") and bool(self.warm_start)

    def _log_proba(self, bags: Bags) -> np.ndarray:
        link = link_of(self)
        return self._evaluate(bags, lambda n, *batch: link.log_proba(n.classify(*batch).logits))

    def _evaluate(self, bags: Bags, readout: Readout) -> np.ndarray:
        """Encode bags in bounded memory, and gather what ``readout`` makes of their features."""
        device = resolve_device(self.device, fall_back=True)
        scaling = Scaling(self._settings_["shape"], *self._moments_)
        return evaluate(self.net_.module_, bags, readout, scaling, device, self.max_batch_instances)

    def __sklearn_clone__(self) -> Self:
        if not self.callbacks:
            return super().__sklearn_clone__()
        # scikit-learn would copy whatever the callbacks hold, or fail to.
        bare = object.__new__(type(self))
        bare.__dict__.update(vars(self), callbacks=None)
        clone = bare.__sklearn_clone__()
        clone.callbacks = copy_callbacks(self.callbacks)
        return clone

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if (net := state.pop("net_", None)) is not None:
            state["_settings_"] = self._settings_ | _NOT_STORED
            state["_weights"] = {k: v.cpu().numpy() for k, v in net.module_.state_dict().items()}
            state["_history"] = plain_history(net.history)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        weights, history = (self.__dict__.pop(name, None) for name in ("_weights", "_history"))
        if weights is None:
            return
        settings = Settings._of(self._settings_)
        with seeded(0, CPU), trainable():
            network = as_decided(self)._make_network(settings).eval()
        network.load_state_dict({k: torch.tensor(v) for k, v in weights.items()})
        self.net_ = assemble_net(self, settings, network).initialize()
        self.net_.history = History(history)
