"""The base class of every neural classifier: its parameters, its fit and its stored state."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import fields
from os import PathLike
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from skorch.history import History
from torch import nn

from skmipl import _rules as rule
from skmipl._classifier import Classifier, TrainingSet
from skmipl._declaration import parameters
from skmipl._messages import name_items, warn
from skmipl._training.assembly import assemble_net
from skmipl._training.batches import BagDataset
from skmipl._training.callbacks import copy_callbacks
from skmipl._training.checkpoint import FOLDER, CheckpointFile, first_seed
from skmipl._training.class_weight import class_weights
from skmipl._training.inference import Readout, evaluate
from skmipl._training.net import PackedNet
from skmipl._training.objective import Objective
from skmipl._training.optimizers import OPTIMIZERS, SCHEDULES, OptimizerFactory
from skmipl._training.runtime import seeded, trainable
from skmipl._training.scaling import Scaling, measure
from skmipl._training.settings import decide
from skmipl._training.state import plain_history
from skmipl._validation import make_rng
from skmipl.bags import Bags
from skmipl.model_selection import CandidateShuffleSplit
from skmipl.nn._augmentation import AUGMENTATIONS, Augmentation
from skmipl.nn._devices import CPU, resolve_device
from skmipl.nn._encoders import ENCODERS, MixedPrecision, make_encoder
from skmipl.nn._networks import Network

Adjustment = Callable[[dict[str, Any]], dict[str, Any]]

_AUTO = rule.one_of("auto")
AUGMENTATION = rule.one_of("auto", *AUGMENTATIONS) | rule.CALLABLE | rule.NONE
DEVICE = rule.instance_of(str | torch.device, "'auto' or a torch device")
OPTIMIZER = rule.one_of(*OPTIMIZERS) | rule.CALLABLE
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


def _differ(one: Any, other: Any) -> bool:
    return one is not other and not np.array_equal(one, other)


@parameters
class NeuralClassifier(Classifier):
    """A classifier that trains a network on the shared loop.

    A subclass builds its network in ``_make_network`` and names its ``_objective``.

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
    standardize : bool, default=True
        Whether to centre and scale each feature, or each channel of images, by the training
        instances.
    augmentation : str, callable or None, default="auto"
        Random changes to the training data. "shift" moves images by up to 4 % of their side,
        and "distort" also varies their contrast and blanks a patch. "noise" adds Gaussian
        noise, and "corrupt" adds more and hides some features. "auto" shifts images only. A
        callable maps a tensor of standardised instances to one of the same shape.
    max_epochs : int or "auto", default="auto"
        The number of passes over the data. It also sets the pace of the schedules, so a short
        fit is not the beginning of a long one. "auto" is 30 to 50, or up to 200 on small data,
        to take enough steps: 650 for most methods.
    batch_size : int, default=16
        The number of examples in a step.
    max_batch_instances : int, default=16384
        Closes a batch early to bound its memory. A larger bag is a batch by itself in
        training, and is encoded in chunks in prediction.
    optimizer : {"adamw", "adam", "sgd", "nesterov"} or callable, default="adamw"
        Both forms of SGD have momentum 0.9. A callable, such as a torch optimiser class,
        receives the parameters, ``lr`` and ``weight_decay``.
    lr : float or "auto", default="auto"
        The peak learning rate. "auto" suits Adam: 0.01 for fully connected encoders, falling
        with the square root of the number of features beyond 64, and 0.003 for others.
    lr_schedule : {"one_cycle", "cosine", "step", "halving", "constant"}, default="one_cycle"
        "one_cycle" warms up for 30 % of the steps and then decays, and "cosine" only decays.
        "step" divides by ten at half and at three quarters of the epochs, and "halving" halves
        over every 50 epochs. An ``LRScheduler`` among the callbacks replaces this.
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

    Attributes
    ----------
    {inherited attributes}
    net_ : skorch.NeuralNet
        The fitted net, with ``module_`` and ``history``.
    n_iter_ : int
        The number of epochs run.
    loss_curve_ : list of float
        The mean training loss of each epoch.
    """

    encoder: str | nn.Module = "auto"
    embedding_dim: int | str = 64
    dropout: float = 0.2
    standardize: bool = True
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
    checkpoint: str | PathLike[str] | None = None
    device: str | torch.device = "auto"
    mixed_precision: bool = False
    verbose: int = 0
    random_state: rule.Seed = None

    _objective: ClassVar[Callable[..., Objective]]
    _link: ClassVar[nn.Module] = nn.Softmax(dim=1)  # from logits to probabilities
    _least: ClassVar = (30, 650)  # epochs and steps, for max_epochs="auto"
    _auto: ClassVar[dict[str, tuple[Any, Any]]] = {
        "augmentation": (None, "shift")
    }  # vectors, images
    _rules: ClassVar = {
        "encoder": rule.one_of("auto", *ENCODERS) | rule.instance_of(nn.Module, "a torch module"),
        "embedding_dim": rule.POSITIVE_INT,
        "dropout": rule.BELOW_ONE,
        "standardize": rule.BOOLEAN,
        "augmentation": AUGMENTATION,
        "max_epochs": rule.POSITIVE_INT | _AUTO,
        "batch_size": rule.POSITIVE_INT,
        "max_batch_instances": rule.POSITIVE_INT,
        "optimizer": OPTIMIZER,
        "lr": rule.POSITIVE | _AUTO,
        "lr_schedule": rule.one_of(*SCHEDULES, "constant"),
        "weight_decay": rule.NON_NEGATIVE,
        "class_weight": rule.instance_of(Mapping, "a dict") | rule.one_of("balanced") | rule.NONE,
        "early_stopping": rule.BOOLEAN,
        "validation_fraction": rule.FRACTION,
        "n_iter_no_change": rule.POSITIVE_INT,
        "callbacks": rule.instance_of(list | tuple, "a list of skorch callbacks") | rule.NONE,
        "checkpoint": FOLDER,
        "device": DEVICE,
        "mixed_precision": rule.BOOLEAN,
        "verbose": rule.VERBOSE,
        "random_state": rule.SEED,
    }

    @abstractmethod
    def _make_network(self, settings: Any) -> Network:
        """Build the untrained network around ``_make_encoder(settings)``."""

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

    def _fit(self, data: TrainingSet, adjust: Adjustment = dict) -> np.ndarray:
        """Train. A method that runs in stages calls this for each, adjusting the settings."""
        device = resolve_device(self.device)
        seed = int(make_rng(first_seed(self)).randint(2**31))
        train, valid = self._hold_out(data, seed)
        with seeded(seed, device), trainable():
            net, dataset = self._prepare(data[train], data[valid], device, seed, adjust)
            net.fit(dataset)
        net.train_split = net.criterion_.data = None  # let go of the data
        net.module_.eval().zero_grad()
        self.net_ = net
        self.loss_curve_ = [float(row["train_loss"]) for row in net.history if "train_loss" in row]
        self.n_iter_ = len(self.loss_curve_)
        label_weights = np.zeros(data.candidates.shape)
        label_weights[train] = net.criterion_.label_weights.cpu().numpy()
        return label_weights

    def _hold_out(self, data: TrainingSet, seed: int) -> tuple[np.ndarray, np.ndarray]:
        if not self.early_stopping:
            return np.arange(len(data.bags)), np.arange(0)
        splitter = CandidateShuffleSplit(1, test_size=self.validation_fraction, random_state=seed)
        train, valid = next(splitter.split(data.bags, data.candidates, data.groups))
        if (lost := data.candidates[valid].any(axis=0) & ~data.candidates[train].any(axis=0)).any():
            warn(
                f"Every example of the {name_items('class', self.classes_[lost])} was held "
                "out, so it cannot be learned. Lower validation_fraction, or do not stop early."
            )
        return train, valid

    def _prepare(
        self,
        train: TrainingSet,
        valid: TrainingSet,
        device: torch.device,
        seed: int,
        adjust: Adjustment = dict,
    ) -> tuple[PackedNet, BagDataset]:
        """Return the untrained net and its training data."""
        resolved = self._resolve_settings(train)
        self._settings_ = adjust(resolved)
        checkpoint = None
        if self.checkpoint is not None:
            stage = sorted(
                name for name, v in self._settings_.items() if _differ(v, resolved.get(name))
            )
            checkpoint = CheckpointFile(self, train, valid, self.classes_.tolist(), seed, stage)
        shape = self._settings_["shape"]
        self._moments_ = self._measure(train.bags, shape) if self.standardize else ()
        settings = SimpleNamespace(**self._settings_)

        def on_device(part: TrainingSet) -> BagDataset:
            return BagDataset(part.bags, part.candidates, part.sample_weight, self._scaling, device)

        dataset = on_device(train)
        network = self._make_network(settings)
        objective = type(self)._objective(settings, network, dataset)
        self._start_objective(objective, train, seed)
        if self.class_weight is not None:
            weights, shares = class_weights(self.class_weight, self.classes_, train)
            objective.class_weight = torch.tensor(weights, dtype=torch.float32)
            network.expect(torch.tensor(shares, dtype=torch.float32))
        held_out = on_device(valid) if len(valid.bags) else None
        parts = type(self).__name__, settings, network, objective, self._link
        return assemble_net(*parts, device, seed, held_out, checkpoint), dataset

    def _measure(self, bags: Bags, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
        """Return the arrays of the scaling."""
        return measure(bags, shape)

    def _start_objective(self, objective: Any, train: TrainingSet, seed: int) -> None:
        """Give the objective what it needs from the raw training set."""

    def _resolve_settings(self, train: TrainingSet) -> dict[str, Any]:
        """Return the parameters with each "auto" decided, and the sizes found in the data.

        They are kept, so that a later ``set_params`` cannot change what a stored model means.
        """
        # A subclass with a constructor of its own may offer only some of the parameters.
        declared = {field.name: getattr(self, field.name) for field in fields(self)}
        settings = decide(
            declared | self.get_params(deep=False), train.bags, self._least, self._auto
        )
        return settings | {"n_classes": len(self.classes_)}

    def _make_encoder(self, settings: Any) -> tuple[nn.Module, int]:
        """Return a fresh encoder and the width of its output."""
        sizes = settings.shape, settings.embedding_dim
        options = self._encoder_options(settings)
        encoder, width = make_encoder(settings.encoder, *sizes, settings.dropout, **options)
        return (MixedPrecision(encoder) if settings.mixed_precision else encoder), width

    def _encoder_options(self, settings: Any) -> dict[str, Any]:
        """Return further arguments of ``make_encoder``."""
        return {}

    @property
    def _scaling(self) -> Scaling:
        return Scaling(self._settings_["shape"], *self._moments_)

    def _log_proba(self, bags: Bags) -> np.ndarray:
        return self._evaluate(bags, lambda n, *batch: n.classify(*batch).logits.log_softmax(dim=1))

    def _evaluate(self, bags: Bags, readout: Readout) -> np.ndarray:
        device = resolve_device(self.device, fall_back=True)
        return evaluate(
            self.net_.module_, bags, readout, self._scaling, device, self.max_batch_instances
        )

    def __sklearn_clone__(self) -> Self:
        if not self.callbacks:
            return super().__sklearn_clone__()
        # scikit-learn would copy whatever the callbacks hold, or fail to.
        bare = object.__new__(type(self))
        vars(bare).update(vars(self), callbacks=None)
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
        state = dict(state)
        weights, history = state.pop("_weights", None), state.pop("_history", None)
        super().__setstate__(state)
        if weights is None:
            return
        settings = SimpleNamespace(**self._settings_)
        with seeded(0, CPU), trainable():
            network = self._make_network(settings).eval()
        network.load_state_dict({k: torch.tensor(v) for k, v in weights.items()})
        parts = type(self).__name__, settings, network, nn.Identity(), self._link
        self.net_ = assemble_net(*parts).initialize()
        self.net_.history = History(history)
