"""A kernel machine on several summaries of a bag, which learns how its labels arose."""

from typing import Any, ClassVar

import numpy as np
from scipy.special import log_softmax
from sklearn.utils.metaestimators import available_if

from skmipl._core.classifier import TrainingSet
from skmipl._core.examples import ROWS_OR_BAGS
from skmipl._labels.calibration import calibrate
from skmipl._utils import rules as rule
from skmipl._utils.ridge import KernelMap
from skmipl.bags import Bags
from skmipl.base import BaseCandidateClassifier, parameters
from skmipl.base._instances import InstanceEvidence
from skmipl.ensemble._description import (
    Patterns,
    describe,
    join,
)
from skmipl.ensemble._lesson import Lesson, Summaries


def _took_bags(model: Any) -> bool:
    return vars(model).get("_kind_", "bags") == "bags"


class EvidenceOfBags(InstanceEvidence):
    """A classifier of bags or rows, which has evidence unless it was fitted on rows."""

    _examples: ClassVar = ROWS_OR_BAGS

    instance_scores = available_if(_took_bags)(InstanceEvidence.instance_scores)
    explain = available_if(_took_bags)(InstanceEvidence.explain)
    predict_instances = available_if(_took_bags)(InstanceEvidence.predict_instances)


@parameters
class SummaryClassifier(EvidenceOfBags, BaseCandidateClassifier):
    """Classify bags or rows by kernel ridge regression, on labels that it settles in rounds.

    This is the cheap member of :class:`AutoMIPLClassifier`, which also calibrates it on folds. It
    is our own method, and needs no network. A bag is described by the mean, spread and extremes of
    its features, and by its strongest response to each of some patterns that instances form.

    The evidence of an instance comes from a linear regression on the same settled labels. It shows
    which instances are typical of a class's bags, and does not enter a prediction.

    Parameters
    ----------
    n_components : int, default=1000
        Beyond this many examples the kernel is approximated on so many random ones (Nyström).
    random_state : int, NumPy generator or None, default=None
        Seeds the samples from which the patterns and the kernel are made.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    Examples
    --------
    >>> from skmipl import SummaryClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> bags = make_mipl_bags(n_bags=300, positive_fraction=0.5, random_state=0)
    >>> model = SummaryClassifier(random_state=0).fit(bags.data[:200], bags.candidates[:200])
    >>> model.score(bags.data[200:], bags.target[200:]) > 0.9
    True
    """

    n_components: int = 1000
    random_state: rule.Seed = None

    _takes_weights: ClassVar = True
    _rules: ClassVar = {"n_components": rule.POSITIVE_INT, "random_state": rule.SEED}

    def _fit(self, data: TrainingSet) -> np.ndarray:
        summaries = Summaries(
            data.bags, self._kind_ == "bags", self.random_state, self.n_components
        )
        lesson = Lesson(summaries, data, data.groups)
        scores = lesson.left_out()[None]
        sharpness = calibrate(scores, lesson.reading.likelihood, lesson.weight).factors[0]
        self.__dict__.update(lesson.state(lesson.solution, sharpness * np.array([0.7, 0.3])))
        return lesson.settled

    def _describe(self, bags: Bags, probe: Any) -> tuple[np.ndarray, np.ndarray]:
        patterns = self._patterns_ and Patterns(*self._patterns_)
        views, probed = describe(bags, patterns, probe and (lambda r: probe(patterns, r)))
        landmarks, gamma, dual, offset = self._regressor_
        kernel = KernelMap(landmarks.astype(float), gamma, dual)
        return log_softmax(kernel(join(views, self._moments_)) + offset, axis=1), probed

    def _log_proba(self, bags: Bags) -> np.ndarray:
        return self._describe(bags, lambda _, responses: responses[:0, :0])[0]

    def _explain(self, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
        slopes, offset = self._probe_
        log_proba, typical = self._describe(
            bags, lambda patterns, responses: patterns.as_terms(responses) @ slopes + offset
        )
        # An instance begins to count at one standard deviation above the usual.
        return log_proba, np.logaddexp(0, 3 * (typical - 1))
