"""CroSel (Tian et al., CVPR 2024)."""

from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from skmipl._training import auto
from skmipl._utils import rules as rule
from skmipl.base import BaseCandidateClassifier, BaseRowClassifier, Batch, Settings, parameters
from skmipl.nn._augmentation import Augmentation, draw_mixing_share, mix
from skmipl.nn._losses import cross_entropy, restrict
from skmipl.nn._memory import ConfidenceWindow
from skmipl.nn._networks import Committee, Network, RowNetwork, logits_of
from skmipl.pll._cc import likelihood_losses
from skmipl.pll._published import published
from skmipl.pll._stream_purify import PurifiedObjective


class _CrossSelection(PurifiedObjective["CroSelClassifier"]):
    def build(self, network: Any) -> None:
        self.windows = nn.ModuleList([ConfidenceWindow(len(self.data)) for _ in range(2)])
        self.picks = [np.arange(0), np.arange(0)]  # each member's, in a random order
        self.n_drawn = 0

    def forward(self, network: Any, batch: Batch) -> tuple[Tensor, Tensor]:
        warming_up = self.epoch < self.warmup_epochs
        losses, logits = zip(
            *(
                self._warm_up(member, batch) if warming_up else self._learn(member, batch, 1 - own)
                for own, member in enumerate(network.members)
            ),
            strict=True,
        )
        self.n_drawn += len(batch)
        return losses[0] + losses[1], (logits[0] + logits[1]) / 2

    def _warm_up(self, member: RowNetwork, batch: Batch) -> tuple[Tensor, Tensor]:
        logits = member(self.augmented(batch.instances)).logits
        return self.average(likelihood_losses(self, logits, batch), batch), logits

    def _learn(self, member: RowNetwork, batch: Batch, teacher: int) -> tuple[Tensor, Tensor]:
        views = self.views(batch)
        with torch.no_grad():
            logits = logits_of(member, *views)
        sharpened = [
            restrict(z / self.estimator.temperature, batch.candidates) for z in logits[::-1]
        ]
        targets = torch.cat([self.weigh(self.targets(batch, p), batch) for p in sharpened])
        share = draw_mixing_share(0.75, larger=True)
        partner = torch.randperm(len(targets), device=targets.device)
        inputs = [mix(torch.cat(views), partner, share)]
        if len(picks := self.picks[teacher]):
            picked = self.data.gather(picks.take(self.n_drawn + np.arange(len(batch)), mode="wrap"))
            inputs.append(self.augmented(picked.instances))
        # One pass, so that a few easy picks do not set the statistics of batch normalisation.
        mixed, *guessed = logits_of(member, *inputs)
        unpicked = 1 - sum(map(len, self.picks)) / (2 * len(self.data))
        consistency = cross_entropy(mixed.log_softmax(dim=1), mix(targets, partner, share)).mean()
        loss = self.settings.parameters["consistency_weight"] * unpicked * consistency
        if guessed:
            labels = self.windows[teacher].get_buffer("labels")[-1].index_select(0, picked.index)
            losses = functional.cross_entropy(guessed[0], labels, reduction="none")
            loss = loss + self.average(losses, picked)
        return loss, logits[0]

    def after_epoch(self, network: Any) -> None:
        self.picks = list(map(self._pick, network.members, self.windows))
        self.n_drawn = 0

    def _pick(self, member: RowNetwork, window: Any) -> np.ndarray:
        logits = self.over_all(lambda batch: member(batch.instances).logits)
        picks = window.record(logits, self.data.candidates).nonzero()[:, 0].cpu()
        return picks[torch.randperm(len(picks))].numpy()


@parameters
class CroSelClassifier(BaseRowClassifier, BaseCandidateClassifier):
    """Train two models, each on the labels that the other is steadily sure of.

    After a warm-up as in CC, a model picks an example if one candidate has been its prediction
    for three epochs, with a mean probability above 0.9. All examples also feed a consistency
    loss between mixed views. The prediction averages the two models' logits, and ``embed``
    joins their vectors. A module of your own gives both the same start, but different heads.

    The defaults are ours: light augmentation, and a short run of AdamW. :meth:`from_paper`
    gives 200 epochs of SGD, and does not sharpen, as the authors' program does not.

    Parameters
    ----------
    consistency_weight : float or "auto", default="auto"
        The weight of the consistency loss, which is further scaled by the unpicked share.
        "auto" is 4 for images, and 1 for vectors, whose mixtures can resemble another class.
    temperature : float, default=0.5
        Below 1, sharpens the targets of the consistency loss.
    warmup_fraction : float, default=0.3
        The share of the epochs, at least one, in which both models train as in CC.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    References
    ----------
    Tian et al., "CroSel: Cross selection of confident pseudo labels for partial-label learning",
    CVPR 2024.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skmipl import CroSelClassifier
    >>> from skmipl.datasets import make_candidates
    >>> X, y = load_wine(return_X_y=True)
    >>> candidates = make_candidates(y, "flip", q=0.3, random_state=0)
    >>> model = CroSelClassifier(max_epochs=40, random_state=0)
    >>> model.fit(X[::2], candidates[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """

    consistency_weight: float | str = "auto"
    temperature: float = 0.5
    warmup_fraction: float = 0.3
    augmentation: str | Augmentation | None = "auto"
    strong_augmentation: str | Augmentation | None = "auto"
    stream_purify: bool = False
    purify_deadline: float = 0.3

    _objective: ClassVar = _CrossSelection
    _auto: ClassVar = {"consistency_weight": auto.by_kind(1.0, 4.0)}
    _rules: ClassVar = {
        "consistency_weight": rule.NON_NEGATIVE,
        "temperature": rule.POSITIVE,
        "warmup_fraction": rule.PROBABILITY,
    }

    def _make_network(self, settings: Settings) -> Network:
        one = super()._make_network
        return Committee([one(settings), one(settings)])

    @classmethod
    def from_paper(cls, dataset: str | None = None, **overrides: Any) -> Self:
        """Return the estimator with its published settings.

        The authors vary ``consistency_weight`` from 1 to 4; we take 4. Their network and
        augmentations are not included: pass your own.

        Parameters
        ----------
        dataset : str, default=None
            Ignored: these settings do not depend on the data set.
        **overrides : dict
            Parameters to set differently.

        Returns
        -------
        CroSelClassifier
            An unfitted estimator.
        """
        settings = published("sgd", 0.1, 1e-4, lr_schedule="step", batch_size=64, max_epochs=200)
        settings |= {"consistency_weight": 4.0, "temperature": 1.0, "warmup_fraction": 0.05}
        return cls().set_params(**settings | overrides)
