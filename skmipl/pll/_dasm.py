"""DASM and SASM (Lv et al., NeurIPS 2024)."""

from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from skmipl._training import auto
from skmipl._utils import rules as rule
from skmipl.base import BaseCandidateClassifier, BaseRowClassifier, Batch, parameters
from skmipl.nn._augmentation import Augmentation
from skmipl.nn._losses import cross_entropy, likeliest, restrict
from skmipl.nn._networks import Output, logits_of
from skmipl.pll._published import published
from skmipl.pll._stream_purify import PurifiedObjective

_PUBLISHED = published("sgd", 0.05, 1e-3, lr_schedule="cosine", max_epochs=500)


class _CrossedViews(PurifiedObjective["DASMClassifier"]):
    frozen: Tensor  # (n_samples, 2, n_classes), the targets of the ablations that store theirs

    def build(self, network: Any) -> None:
        stores = self.estimator.targets in ("epoch", "once")
        self.register_buffer("frozen", torch.stack([self.label_weights] * 2, 1) if stores else None)

    def forward(self, network: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        views = logits_of(network, *self.views(batch))
        crossed = self._cross(views, batch) if self.frozen is None else self.frozen[batch.index]
        first, second = (
            cross_entropy(logits.log_softmax(dim=1), self.targets(batch, target))
            for logits, target in zip(views, crossed.unbind(1), strict=True)
        )
        return self.average(first + second, batch), views[0]

    def _cross(self, views: tuple[Tensor, ...], batch: Batch) -> Tensor:
        choose = likeliest if self.estimator.targets == "hard" else restrict
        return torch.stack([choose(logits, batch.candidates) for logits in views[::-1]], dim=1)

    def after_epoch(self, network: Any) -> None:
        if self.estimator.targets == "epoch":
            self.frozen = self.over_all(
                lambda b: self._cross(logits_of(network, *self.views(b)), b)
            )
        elif self.estimator.targets == "once" and self.epoch + 1 == self.warmup_epochs:
            labels = self.over_all(lambda b: likeliest(network(b.instances).logits, b.candidates))
            self.frozen = torch.stack([labels] * 2, dim=1)


class _OwnView(PurifiedObjective["SASMClassifier"]):
    def losses(self, output: Output, batch: Batch) -> Tensor:
        targets = self.targets(batch, restrict(output.logits, batch.candidates))
        return cross_entropy(output.logits.log_softmax(dim=1), targets)


@parameters
class DASMClassifier(BaseRowClassifier, BaseCandidateClassifier):
    """Train one model on two views, each supervised by the other.

    The target of each view is the other's probabilities, restricted to the candidates. Set both
    augmentations to None for the paper's ablation without them.

    The defaults are ours: a weak and a strong view, and a short run of AdamW.
    :meth:`from_paper` gives 500 epochs of SGD.

    Parameters
    ----------
    targets : {"soft", "hard", "once", "epoch"}, default="soft"
        "soft" is DASM, and the others are its ablations. "hard" (DASM-H) keeps only the top
        candidate. "once" (DASM-S) trains on uniform weights during the warm-up, and then on
        fixed labels. "epoch" (DASM-E) renews the targets only between epochs.
    warmup_fraction : float, default=0.1
        The share of the epochs before ``targets="once"`` fixes its labels.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    Lv et al., "What makes partial-label learning algorithms effective?", NeurIPS 2024.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skmipl import DASMClassifier
    >>> from skmipl.datasets import make_candidates
    >>> X, y = load_wine(return_X_y=True)
    >>> candidates = make_candidates(y, "flip", q=0.3, random_state=0)
    >>> model = DASMClassifier(max_epochs=40, random_state=0)
    >>> model.fit(X[::2], candidates[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """

    targets: str = "soft"
    warmup_fraction: float = 0.1
    augmentation: str | Augmentation | None = "auto"
    strong_augmentation: str | Augmentation | None = "auto"
    stream_purify: bool = False
    purify_deadline: float = 0.3

    _objective: ClassVar = _CrossedViews
    _rules: ClassVar = {
        "targets": rule.one_of("soft", "hard", "once", "epoch"),
        "warmup_fraction": rule.PROBABILITY,
    }

    @classmethod
    def from_paper(cls, dataset: str | None = None, **overrides: Any) -> Self:
        """Return the estimator with its published settings.

        The paper picks ``lr`` from 0.03 to 0.1; we take 0.05, and a weight decay of 1e-3.
        Its networks and augmentations are not included: pass your own.

        Parameters
        ----------
        dataset : str, default=None
            Ignored: these settings do not depend on the data set.
        **overrides : dict
            Parameters to set differently.

        Returns
        -------
        DASMClassifier
            An unfitted estimator.
        """
        return cls().set_params(**_PUBLISHED | overrides)


@parameters
class SASMClassifier(BaseRowClassifier, BaseCandidateClassifier):
    """Train one model on one augmented view, supervised by itself.

    The target is the view's own probabilities, restricted to the candidates. The gradient is
    that of :class:`CCClassifier`, so this is CC with augmentation.

    The defaults are ours: light augmentation, and a short run of AdamW. :meth:`from_paper`
    gives 500 epochs of SGD.

    Parameters
    ----------
    augmentation : str, callable or None, default="auto"
        Makes the view: "shift" or "distort" for images, "noise" or "corrupt" for any data, or
        a function of a tensor of standardised examples. "auto" is "shift" for images and
        "corrupt" for tables.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    Lv et al., "What makes partial-label learning algorithms effective?", NeurIPS 2024.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skmipl import SASMClassifier
    >>> from skmipl.datasets import make_candidates
    >>> X, y = load_wine(return_X_y=True)
    >>> candidates = make_candidates(y, "flip", q=0.3, random_state=0)
    >>> model = SASMClassifier(max_epochs=40, random_state=0)
    >>> model.fit(X[::2], candidates[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """

    augmentation: str | Augmentation | None = "auto"
    stream_purify: bool = False
    purify_deadline: float = 0.3

    _objective: ClassVar = _OwnView
    _auto: ClassVar = {"augmentation": auto.by_kind("corrupt", "shift")}

    @classmethod
    def from_paper(cls, dataset: str | None = None, **overrides: Any) -> Self:
        """Return the estimator with its published settings.

        The paper picks ``lr`` from 0.03 to 0.1; we take 0.05, and a weight decay of 1e-3.
        Its networks and augmentations are not included: pass your own.

        Parameters
        ----------
        dataset : str, default=None
            Ignored: these settings do not depend on the data set.
        **overrides : dict
            Parameters to set differently.

        Returns
        -------
        SASMClassifier
            An unfitted estimator.
        """
        return cls().set_params(**_PUBLISHED | overrides)
