"""StreamPurify (Lv et al., NeurIPS 2024), for the methods that declare ``stream_purify``."""

from typing import Any

import torch
from torch import Tensor

from skmipl._training.objective import Owner
from skmipl.base import Batch, Objective
from skmipl.nn._losses import uniform
from skmipl.nn._memory import Readiness


class PurifiedObjective(Objective[Owner]):
    """An objective whose targets stay uniform until an example's prediction is steady."""

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        wanted = self.settings.parameters.get("stream_purify")
        self.readiness = Readiness(len(self.data)) if wanted else None

    def targets(self, batch: Batch, proposed: Tensor | None = None) -> Tensor:
        """Return the stored or proposed targets, uniform where they are held back."""
        targets = self.weights(batch) if proposed is None else proposed.detach()
        if self.readiness is None:
            return targets
        return torch.where(self.readiness(batch.index)[:, None], targets, uniform(batch.labels))

    def progress(self, network: Any) -> dict[str, float]:
        """Test the examples, and report the share that has passed."""
        if self.readiness is None:
            return {}
        logits = self.over_all(lambda batch: network(batch.instances, batch.segments).logits)
        deadline = self.settings.parameters["purify_deadline"] * self.settings.max_epochs
        ready = self.readiness.update(logits, self.data.candidates, self.epoch + 1 >= deadline)
        return {"ready_fraction": ready}
