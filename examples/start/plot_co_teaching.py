"""
Two networks that teach each other
==================================

A network that sets its own label weights tends to confirm its first guesses. In co-teaching, two
networks start differently, and each sets the label weights of the other. The method needs a second
network, state for each bag and work between epochs, and all of these have public names.
"""

import matplotlib.pyplot as plt
import torch
from torch.nn.functional import cross_entropy

from skmipl.base import BaseAttentionClassifier, Objective, parameters
from skmipl.datasets import make_mipl_bags
from skmipl.nn import Committee, restrict
from skmipl.testing import check_classifier


class CoTeaching(Objective):
    """Train each member of a committee on the weights that the other one proposes."""

    def build(self, network):
        # A buffer follows the device, and is kept in checkpoints.
        self.register_buffer("taught", torch.stack([self.label_weights] * 2))

    def forward(self, network, batch):
        logits = [
            member(self.augmented(batch.instances), batch.segments).logits
            for member in network.members
        ]
        losses = sum(
            cross_entropy(own, taught[batch.index], reduction="none")
            for own, taught in zip(logits, self.taught, strict=True)
        )
        return self.average(losses, batch), (logits[0] + logits[1]) / 2

    def after_epoch(self, network):
        beliefs = [self.belief_of(member) for member in network.members]
        self.taught.lerp_(torch.stack(beliefs[::-1]), self.estimator.teaching_rate)

    def progress(self, network):
        first, second = self.taught.argmax(dim=2)
        return {"agreement": (first == second).float().mean().item()}

    def belief_of(self, member):
        logits = self.over_all(lambda batch: member(batch.instances, batch.segments).logits)
        return restrict(logits, self.data.candidates)


@parameters
class CoTeachingClassifier(BaseAttentionClassifier):
    """Classify bags by the mean logits of two attention networks."""

    teaching_rate: float = 0.2

    _objective = CoTeaching

    def _make_network(self, settings):
        one = super()._make_network
        return Committee([one(settings), one(settings)])


check_classifier(CoTeachingClassifier(max_epochs=2))

# %%
# The two networks come to agree on the label of most bags.
bags = make_mipl_bags(n_bags=300, r=2, random_state=0)
model = CoTeachingClassifier(max_epochs=30, random_state=0)
model.fit(bags.data[:200], bags.candidates[:200])
print(f"Accuracy on new bags: {model.score(bags.data[200:], bags.target[200:]):.2f}")

plt.plot(model.net_.history[:, "agreement"])
plt.gca().set(xlabel="Epoch", ylabel="Share of bags on which the networks agree")
plt.show()
