"""MIPLGP (Tang, Zhang and Zhang, Science China Information Sciences 2024)."""

from collections.abc import Iterator
from os import PathLike
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.special import log_softmax
from torch import Tensor

from skmipl._core.classifier import TrainingSet
from skmipl._training.checkpoint import FOLDER, CheckpointFile, first_seed
from skmipl._training.optimizers import OptimizerFactory
from skmipl._training.runtime import trainable
from skmipl._training.scaling import Scaling, measure
from skmipl._utils import rules as rule
from skmipl._utils.validation import make_rng
from skmipl.bags import Bags
from skmipl.bags._layout import first_rows
from skmipl.base import BaseCandidateClassifier, parameters
from skmipl.base._network import DEVICE, OPTIMIZER
from skmipl.mipl._miplgp_fit import Fit
from skmipl.mipl._published import Cell, from_published
from skmipl.nn._devices import resolve_precise_device
from skmipl.nn._gaussian_process import Posterior, Prior

_CAUTIOUS_LR = 0.02


def _published(cell: Cell) -> dict[str, Any]:
    return {
        "n_inducing": None,
        "nu": 2.5,
        "length_scale": 1.0,
        "negative_class": "training",
        "label_update": "prior",
        "update_every": 1,
        "max_iter": 500 if cell.images else 50,
        "batch_size": None,
        "lr": 0.1,
        "average_draws": True,
        "standardize": False,
        "center_classes": False,
    }


@parameters
class MIPLGP(BaseCandidateClassifier):
    """Classify bags by a Gaussian process on their instances.

    Every instance takes the candidates of its bag and an extra negative class. These become
    Dirichlet parameters, and those become noisy targets of one regression per class, under a
    Matérn kernel. Fitting learns its hyperparameters, and then updates the Dirichlet parameters.
    A bag takes the class with the highest probability at any of its instances.

    Up to ``n_inducing`` instances the process is exact. Above that it is summarised at that many
    k-means centres, two thirds of them among the instances that look positive, and time grows
    linearly with the instances. :meth:`from_paper` gives the
    authors' program instead: the exact form at any size, from a length scale of 1, with
    ``label_update="prior"``, ``negative_class="training"`` and ``average_draws=True``.

    Parameters
    ----------
    n_inducing : int or None, default=1200
        The most points that the process keeps. None keeps every instance, in cubic time and
        quadratic memory; a fit that the memory cannot hold is refused at once.
    nu : {0.5, 1.5, 2.5}, default=1.5
        The smoothness of the Matérn kernel.
    length_scale : float or "auto", default="auto"
        The length scale to start from. "auto" is the median distance between instances, and
        also starts the means, variance and noise from the targets, instead of from 0, 1 and 1.
        It then steps on the logarithms of the scales. From a number the steps go through a
        softplus, since hundreds of them on a logarithm end at a kernel that is far too smooth.
    negative_class : {"always", "training", "never"}, default="always"
        Whether the negative class takes its share of an instance's probability, as in the
        paper; is dropped before the softmax, as in the authors' program; or does not exist.
    label_update : {"posterior", "prior", "none"}, default="posterior"
        What the Dirichlet parameters follow: the posterior mean at each instance, as in the
        paper; the constant prior means, which then affect the hyperparameters only, as in the
        authors' program; or nothing.
    update_every : int, default=30
        The number of steps between updates of the Dirichlet parameters; the last step has one
        too. The paper updates at every step, and the default once, since repeated updates from
        the posterior hand more and more positive instances to the negative class.
    max_iter : int, default=30
        The number of steps on the marginal likelihood.
    batch_size : int or None, default=256
        The number of random instances whose likelihood gives each step. None is as many as
        the process keeps: all of them in the exact form.
    optimizer : {"adam", "adamw", "sgd", "nesterov"} or callable, default="adam"
        Takes those steps, without weight decay.
    lr : float or "auto", default="auto"
        Its first learning rate, which falls along a cosine. "auto" is 0.02, which stays near
        the start. A small batch holds few positive instances, so its likelihood favours a
        kernel too smooth to find them, and gives some classes far more noise than others.
    average_draws : bool, default=False
        Whether an instance's probabilities are the mean over draws from the posterior, as in
        the paper, or the softmax of its mean. Averaging is slower, and lets an outlier decide
        a bag by its variance alone.
    n_draws : int, default=512
        The number of those draws, which also give the uncertainty. They are made once, in
        ``fit``, so predictions are repeatable.
    center_classes : bool or "instances", default=True
        Whether to divide each class's score by its geometric mean over the training bags of other
        classes, or else over all training instances. This is our addition: a class that is a little
        likelier or more variable everywhere would otherwise win the maximum over a bag.
        ``instance_scores`` is not changed by it.
    standardize : bool, default=True
        Whether to centre and scale each feature, or each channel of images.
    checkpoint : path, default=None
        A folder in which to save the fit after every ``update_every`` steps. The same call then
        goes on from there.
    device : str or torch.device, default="auto"
        "auto" takes a CUDA GPU if there is one. Apple's MPS lacks double precision, so the CPU
        stands in for it.
    verbose : int, default=0
        1 shows a progress bar.
    random_state : int, NumPy generator or None, default=None
        Seeds the inducing points, the batches and the draws.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}
    length_scale_ : float
        The learned length scale, in units of the features as standardised.
    n_iter_ : int
        The number of steps taken.

    References
    ----------
    W. Tang, W. Zhang and M.-L. Zhang, "Multi-instance partial-label learning: towards
    exploiting dual inexact supervision", Science China Information Sciences 67(3), 2024.

    Examples
    --------
    >>> from skmipl import MIPLGP
    >>> from skmipl.datasets import make_mipl_bags
    >>> bags = make_mipl_bags(n_bags=300, random_state=0)
    >>> model = MIPLGP(n_inducing=100, random_state=0).fit(bags.data[:200], bags.candidates[:200])
    >>> model.score(bags.data[200:], bags.target[200:]) > 0.9
    True
    >>> scores, spreads = model.instance_scores(bags.data[200:], return_std=True)
    """

    n_inducing: int | None = 1200
    nu: float = 1.5
    length_scale: float | str = "auto"
    negative_class: str = "always"
    label_update: str = "posterior"
    update_every: int = 30
    max_iter: int = 30
    batch_size: int | None = 256
    optimizer: str | OptimizerFactory = "adam"
    lr: float | str = "auto"
    average_draws: bool = False
    n_draws: int = 512
    center_classes: bool | str = True
    standardize: bool = True
    checkpoint: str | PathLike[str] | None = None
    device: str | torch.device = "auto"
    verbose: int = 0
    random_state: rule.Seed = None

    _rules: ClassVar = {
        "n_inducing": rule.POSITIVE_INT | rule.NONE,
        "nu": rule.Rule("0.5, 1.5 or 2.5", lambda nu: nu in (0.5, 1.5, 2.5)),
        "length_scale": rule.POSITIVE | rule.one_of("auto"),
        "negative_class": rule.one_of("always", "training", "never"),
        "label_update": rule.one_of("posterior", "prior", "none"),
        "update_every": rule.POSITIVE_INT,
        "max_iter": rule.POSITIVE_INT,
        "batch_size": rule.POSITIVE_INT | rule.NONE,
        "optimizer": OPTIMIZER,
        "lr": rule.POSITIVE | rule.one_of("auto"),
        "average_draws": rule.BOOLEAN,
        "n_draws": rule.POSITIVE_INT,
        "center_classes": rule.BOOLEAN | rule.one_of("instances"),
        "standardize": rule.BOOLEAN,
        "checkpoint": FOLDER,
        "device": DEVICE,
        "verbose": rule.VERBOSE,
        "random_state": rule.SEED,
    }

    def instance_scores(self, X: Any, return_std: bool = False) -> Any:
        """Return the probability of each class at each instance.

        Parameters
        ----------
        X : Bags or sequence of bags
            The bags.
        return_std : bool, default=False
            Whether to return the uncertainty of each probability too.

        Returns
        -------
        scores : list of ndarray of shape (n_instances, n_classes)
            One array per bag. What a row lacks to 1 belongs to the negative class.
        spreads : list of ndarray of shape (n_instances, n_classes)
            Only with ``return_std``: the standard deviation of each under the posterior.
        """
        bags = self._read_examples(X)
        scores = bags.split(self._scores(bags))
        if not return_std:
            return scores
        spreads = [draws.std(dim=1, correction=0) for draws in self._probabilities(bags, True)]
        return scores, bags.split(torch.cat(spreads).cpu().numpy())

    def _fit(self, data: TrainingSet) -> np.ndarray:
        rng, device = make_rng(first_seed(self)), resolve_precise_device(self.device)
        checkpoint = None if self.checkpoint is None else CheckpointFile(self, data)
        decided = checkpoint.decided if checkpoint else {}
        # The kernel ignores a shift, and single precision needs centred values.
        mean, scale = decided.setdefault("moments", measure(data.bags, self.instance_shape_))
        self._moments_ = mean, scale if self.standardize else np.ones_like(scale)
        centred = decided.setdefault("center_classes", self.center_classes)
        lr = decided.setdefault("lr", _CAUTIOUS_LR if self.lr == "auto" else float(self.lr))
        through_softplus = decided.setdefault("through_softplus", self.length_scale != "auto")
        with trainable():
            fit = Fit(self, data, self._scaling, device, rng)
            posterior = fit.run(lr, through_softplus, checkpoint)
        n_shared = len(self.classes_) + (self.negative_class == "always")
        self._nu_, self._draws_ = self.nu, rng.standard_normal((self.n_draws, n_shared))
        self._averages_ = self.average_draws
        self._prior_ = {name: value.cpu().numpy() for name, value in fit.prior.state_dict().items()}
        self._posterior_ = {name: value.cpu().numpy() for name, value in vars(posterior).items()}
        self.length_scale_ = float(np.exp(self._prior_["log_length_scale"]))
        self.n_iter_ = self.max_iter
        at_mean = fit.latent(posterior)[:, :n_shared].softmax(dim=1)[:, : len(self.classes_)]
        scores = at_mean.cpu().numpy()
        best = np.maximum.reduceat(scores, first_rows(data.bags.sizes))
        # Bags that may be of a class count a little towards its centre, as there may be no others.
        others = np.where(data.candidates, 0.1, 1) * data.sample_weight[:, None]
        scores, weights = (scores, None) if centred == "instances" else (best, others)
        centres = np.average(np.log(scores.clip(min=1e-30)), axis=0, weights=weights)
        # A class without any candidate is unlikely everywhere, and should stay so.
        centres = np.where(data.candidates.any(axis=0), centres - centres.max(), 0)
        self._centres_ = centres * bool(centred)
        return best * np.exp(-self._centres_)

    def _log_proba(self, bags: Bags) -> np.ndarray:
        best = np.maximum.reduceat(self._scores(bags), first_rows(bags.sizes))
        return log_softmax(np.log(best.clip(min=1e-300)) - self._centres_, axis=1)

    def _scores(self, bags: Bags) -> np.ndarray:
        chunks = self._probabilities(bags, self._averages_)
        return torch.cat([draws.mean(dim=1) for draws in chunks]).cpu().numpy()

    def _probabilities(self, bags: Bags, draw: bool) -> Iterator[Tensor]:
        """Yield arrays of shape (n_chunk_instances, n_draws or 1, n_classes)."""
        device = resolve_precise_device(self.device, fall_back=True)
        prior = Prior(len(self._prior_["mean"]), self._nu_).to(device, torch.float64)
        prior.requires_grad_(False).load_state_dict(_tensors(self._prior_, device))
        posterior = Posterior(**_tensors(self._posterior_, device))
        draws = torch.tensor(self._draws_, device=device)
        for chunk in bags.chunks(max(1, 2**21 // max(draws.numel(), len(posterior.points)))):
            inputs = self._scaling(chunk, torch.float64).flatten(1).clamp(-1e100, 1e100).to(device)
            n_shared = draws.shape[1]
            latent = posterior.mean(prior, inputs)[:, None, :n_shared]
            if draw:
                spread = posterior.variance(prior, inputs)[:, None, :n_shared].sqrt()
                latent = latent.addcmul(spread, draws)
            yield latent.softmax(dim=2)[..., : len(self.classes_)]

    @property
    def _scaling(self) -> Scaling:
        return Scaling(self.instance_shape_, *self._moments_)

    from_paper = from_published(_published)


def _tensors(arrays: dict[str, np.ndarray], device: torch.device) -> dict[str, Tensor]:
    # Arrays that joblib has memory-mapped are read-only, which torch will not share.
    shared = {name: np.require(array, requirements="W") for name, array in arrays.items()}
    return {name: torch.as_tensor(array, device=device) for name, array in shared.items()}
