"""The stack with members of our choosing."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from skmipl._core.classifier import TrainingSet, read_training_set
from skmipl._core.folds import Folds
from skmipl._labels.calibration import BY_CHANCE, normalise, probabilities, safe_log
from skmipl._labels.process import FittedProcess, readings, together
from skmipl._training.class_weight import class_weights
from skmipl._utils import rules as rule
from skmipl._utils.messages import name_items
from skmipl._utils.parallel import progress
from skmipl._utils.validation import make_rng
from skmipl.bags import Bags
from skmipl.base import parameters
from skmipl.ensemble._lesson import Lesson, Summaries
from skmipl.ensemble._members import Member, fit_member
from skmipl.ensemble._stack import Stack, account_for, blend, judged
from skmipl.ensemble._summary import EvidenceOfBags, SummaryClassifier

_SHARES = rule.Rule(
    "a dict or a sequence of shares", lambda v: isinstance(v, Mapping) or np.ndim(v) == 1
)


@parameters
class AutoMIPLClassifier(EvidenceOfBags, Stack):
    """Learn a classifier together with how its labels arose, with nothing to tune.

    This is the estimator to try first, for bags and for rows. It finds out whether its labels are
    a few recurring sets, overuse some classes, or sometimes miss the truth, and allows for that in
    training, in blending and in the labels that it settles on. ``label_process_`` says what it
    found.

    Its member "summaries" is a :class:`SummaryClassifier`. Where the summaries of a bag tell
    little, or single instances tell more or are images, it also trains "network", a
    :class:`~skmipl.mipl.MIPLClassifier` on each fold. Held-out labels weigh and calibrate them.

    Parameters
    ----------
    class_weight : dict, "balanced" or None, default=None
        A factor on the probability of each class. "balanced" predicts as if all classes were
        equally common. The settled labels do not depend on it.
    class_shares : dict or array-like of shape (n_classes,), default=None
        How common each true class is among the training examples, if you know. They need not sum
        to 1. They help most where people overuse some classes, or seldom name one.
    max_epochs : int or "auto", default="auto"
        The length of each network's training. Lower it only for a quick look.
    device : str or torch.device, default="auto"
        Where the networks run. "auto" takes a CUDA GPU if there is one.
    random_state : int, NumPy generator or None, default=None
        Seeds the folds and the members.
    {inherited parameters}

    Attributes
    ----------
    {inherited attributes}

    Examples
    --------
    >>> from skmipl import AutoMIPLClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> bags = make_mipl_bags(n_bags=300, positive_fraction=0.5, random_state=0)
    >>> model = AutoMIPLClassifier(random_state=0).fit(bags.data[:200], bags.candidates[:200])
    >>> model.score(bags.data[200:], bags.target[200:]) > 0.9
    True
    >>> model.label_process_.kind
    'uniform'
    """

    class_weight: Mapping[Any, float] | str | None = None
    class_shares: Any = None
    cv: Any = 5
    max_epochs: int | str = "auto"
    device: Any = "auto"
    random_state: rule.Seed = None

    _roles: ClassVar = {"rehearses"}
    _rules: ClassVar = {
        "class_weight": rule.instance_of(Mapping, "a dict") | rule.one_of("balanced") | rule.NONE,
        "class_shares": _SHARES | rule.NONE,
        "max_epochs": rule.POSITIVE_INT | rule.one_of("auto"),
        "device": rule.Rule(
            "'auto' or a torch device", lambda v: isinstance(v, str) or hasattr(v, "type")
        ),
        "random_state": rule.SEED,
    }

    def attention(self, X: Any) -> list[np.ndarray]:
        """Return each instance's share of the evidence in its bag.

        Parameters
        ----------
        X : Bags or sequence of bags
            The bags.

        Returns
        -------
        list of ndarray of shape (n_instances, 1)
            One array per bag, which sums to 1.
        """
        bags = self._read_examples(X)
        if networks := self.estimators_.get("network"):
            each = zip(*(network.attention(bags) for network in networks), strict=True)
            return [np.mean(shares, axis=0) for shares in each]
        totals = (bag.sum(axis=1, keepdims=True) + 1e-300 for bag in self.instance_scores(bags))
        return [total / total.sum() for total in totals]

    def embed(self, X: Any) -> np.ndarray:
        """Return a vector for each example: that of the first network, or else a mean response.

        Parameters
        ----------
        X : sequence of length n_samples
            The examples.

        Returns
        -------
        ndarray of shape (n_samples, n_dimensions)
            One vector per example.
        """
        bags = self._read_examples(X)
        if networks := self.estimators_.get("network"):
            return networks[0].embed(bags)
        return self.estimators_["summaries"][0]._describe(bags, None)[1]

    def _log_proba(self, bags: Bags) -> np.ndarray:
        return self._predict(bags, explain=False)[0]

    def _explain(self, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
        return self._predict(bags, explain=True)

    def _predict(self, bags: Bags, explain: bool) -> tuple[np.ndarray, Any]:
        """Read each bag once for all members. The evidence is the networks', if there are any."""
        explainer = explain and ("network" if "network" in self.estimators_ else "summaries")
        logits, evidence = np.zeros((len(bags), len(self.classes_))), []
        for rows, block in bags.blocks():
            for name, weight in zip(self.estimators_, self.weights_, strict=True):
                if weight or name == explainer:
                    scores, own = self._ask(name, block, name == explainer)
                    logits[rows] += weight * scores
                    evidence += [own] * (name == explainer)
        return self._finished(logits), explain and np.concatenate(evidence)

    def _ask(self, name: str, bags: Bags, explain: bool) -> tuple[np.ndarray, Any]:
        """Return a member's log-probabilities, and perhaps its evidence."""
        models = self.estimators_[name]
        if name == "network":
            from skmipl._evidence.folds import explain_together

            answers: Any = explain_together(models, bags, self.device)
        elif explain:
            answers = [models[0]._explain(bags)]
        else:
            answers = [(models[0].predict_log_proba(self._as_given(bags)), 0)]
        scores, evidence = zip(*answers, strict=True)
        return np.mean(np.clip(scores, -25, 0), axis=0), sum(evidence) / len(answers)

    def _finished(self, logits: np.ndarray) -> np.ndarray:
        if self._levels_ is not None:
            factors, families = self._levels_
            logits = np.tensordot(factors, readings(probabilities(logits), families), 1)
        return super()._finished(logits)

    def _as_given(self, bags: Bags) -> Any:
        if self._kind_ == "bags":
            return bags
        return bags.pack() if (matrix := bags._matrix()) is None else matrix

    def _make_folds(self, data: TrainingSet, seed: int = 0) -> Folds:
        if self.device not in ("auto", "cpu"):  # a missing GPU should fail before any fit
            from skmipl.nn._devices import resolve_device

            resolve_device(self.device)
        self._seed_ = int(make_rng(self.random_state).randint(2**31))
        return super()._make_folds(data, self._seed_)

    def _fit_members(self, data: TrainingSet, folds: Folds) -> FittedProcess:
        shares, weight = self._known_shares(data), judged(data, folds)
        summaries = Summaries(data.bags, self._kind_ == "bags", self._seed_)
        lesson = Lesson(summaries, data, folds.units, shares)
        members = {"summaries": self._fit_summaries(lesson, folds, weight)}
        likelihood = lesson.reading.likelihood
        taught = replace(data, candidates=likelihood > 0, grades=likelihood, groups=lesson.copies)
        bags = None
        if self._kind_ != "vectors":
            bags = _for_networks(taught, lesson, members["summaries"].scores, self._seed_)
        if bags is not None:
            from skmipl._evidence.folds import fold_network

            network = fold_network(self.max_epochs, self.device, self._seed_)
            members["network"] = fit_member(
                "network", network, replace(taught, bags=bags), folds, self.classes_, self.n_jobs
            )
        logits = self._blend(members, lesson.process.likelihood, weight)
        known = {"shares": shares, "exactness": lesson.exactness}
        process = account_for(probabilities(logits), data, folds, **known)
        self._levels_ = process.calibration.factors, together(data.labels)
        # Counts that are only believed were evened out. A confident network would need huge
        # offsets to reach them, and lose its commonest class, so it takes two steps their way.
        n_steps = 2 if shares is None and "network" in members else 20
        offsets = self._offsets_for(logits, lesson, n_steps)
        # Among recurring sets, few exact labels would decide the offsets, and the rounds have
        # already held the classes to their shares.
        self.intercept_ = offsets * (process.kind != "recurring" or "network" in members)
        posterior = normalise(probabilities(self._finished(logits)) * process.likelihood)
        if self.class_weight is not None:
            settled = replace(data, grades=lesson.settled)
            factors = class_weights(self.class_weight, self.classes_, settled)[0]
            self.intercept_ = offsets + safe_log(factors * data.candidates.any(axis=0))
        self._keep_out_of_fold(members, logits, folds)
        return replace(process, posterior=posterior)

    def _offsets_for(self, logits: np.ndarray, lesson: Lesson, n_steps: int) -> np.ndarray:
        """Near the believed counts. The labels' own offsets would bring back their habits."""
        weight, counts = lesson.weight, lesson.weight @ lesson.settled
        self.intercept_ = offsets = np.zeros(len(counts))
        plain = self._finished(logits)
        for _ in range(n_steps):
            offsets = offsets + np.log(
                (counts + 0.5) / (weight @ probabilities(plain + offsets) + 0.5)
            )
        return offsets

    def _fit_summaries(self, lesson: Lesson, folds: Folds, weight: np.ndarray) -> Member:
        """Let the held-out labels choose between a close fit and a smooth one."""
        solutions = [lesson.learn(train) for train, _ in progress(folds, "Fitting summaries")]
        scores = np.zeros((2, *lesson.settled.shape))
        for solution, (_, test) in zip(solutions, folds, strict=True):
            scores[:, test] = lesson.scores(solution, test)
        factors, models = blend(scores, lesson.process.likelihood, weight), []
        for solution in *solutions, lesson.solution:
            models.append(model := SummaryClassifier(classes=self.classes_))
            model.__dict__.update({name: vars(self)[name] for name in _ABOUT_EXAMPLES})
            model.__dict__.update(lesson.state(solution, factors))
        logits = safe_log(probabilities(np.tensordot(factors, scores, 1)))
        return Member(logits, models[:-1], models[-1:])

    def _known_shares(self, data: TrainingSet) -> np.ndarray | None:
        """Return them by column, unless the labels plainly contradict them."""
        if (given := self.class_shares) is None:
            return None
        names = self.classes_.tolist()
        if hasattr(given, "keys"):
            if lacking := [name for name in names if name not in given]:
                raise ValueError(
                    f"class_shares has no share for the {name_items('class', lacking)}."
                )
            given = [given[name] for name in names]
        shares = np.asarray(given, dtype=float)
        if shares.shape != (len(names),) or not ((shares > 0) & (shares < np.inf)).all():
            raise ValueError(
                f"class_shares must have a positive number for each of the {len(names)} classes; "
                f"got {self.class_shares!r}."
            )
        shares, weight, sets = shares / shares.sum(), data.sample_weight, data.candidates
        least, most = (
            weight @ named / weight.sum() for named in (sets * (sets.sum(1) == 1)[:, None], sets)
        )
        if (beyond := np.abs(shares - shares.clip(least, most))).max() > 0.2:
            worst = beyond.argmax()
            raise ValueError(
                f"class_shares gives {names[worst]!r} {shares[worst]:.0%}, but by the labels it "
                f"has {least[worst]:.0%} to {most[worst]:.0%} of the training examples. For the "
                "shares of another population, use class_weight."
            )
        return shares

    def _rehearse(
        self, X: Any, labels: np.ndarray, *known: Any
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Return a quick route from other labels of these examples to out-of-fold probabilities."""
        data = read_training_set(self, X, labels, *known)
        rows = np.flatnonzero(data.sample_weight)
        folds = self._make_folds(data := data[rows])
        summaries = Summaries(data.bags, self._kind_ == "bags", self._seed_)

        def out_of_fold(labels: np.ndarray) -> np.ndarray:
            grades = labels[rows] / labels[rows].max(axis=1, keepdims=True)
            lesson = Lesson(
                summaries, replace(data, candidates=grades > 0, grades=grades), folds.units
            )
            logits = np.zeros(labels.shape)
            logits[rows] = self._fit_summaries(lesson, folds, judged(data, folds)).scores
            return probabilities(logits)

        return out_of_fold


_ABOUT_EXAMPLES = "classes_", "_column_names_", "_kind_", "instance_shape_", "n_features_in_"


def _for_networks(data: TrainingSet, lesson: Lesson, held_out: Any, seed: int) -> Bags | None:
    """Return the bags, prepared, if single instances may tell more than the summaries do.

    Their ``held_out`` logits are the fair measure. In those left out one at a time, large
    candidate sets confirm themselves, so that even useless summaries look good.
    """
    from skmipl._evidence.survey import survey

    wrong = np.mean(~data.candidates[np.arange(len(held_out)), held_out.argmax(axis=1)])
    if wrong < 0.02 * (by_guessing := 1 - data.candidates.mean()):  # there is nothing left to gain
        return None
    found = survey(data, seed)
    are_images = len(data.bags.instance_shape) > 1  # nothing cheap sees what a CNN does
    if found.rare or are_images or wrong > 0.5 * by_guessing:
        return found.bags
    *plain, strongest = (lesson.gain(lesson.scores_by_view(number)) for number in range(3))
    # A needless network costs seconds and a missing one many points, so the bars are low.
    own = lesson.left_out()
    few_decide = strongest > max(1.1 * max(plain) + BY_CHANCE, 0.95 * lesson.gain(own))
    rival = held_out if data.sites is None else own  # the counts are not judged at new sites
    counts_add = lesson.gain(rival, *found.scores) > 1.03 * lesson.gain(rival) + BY_CHANCE
    return found.bags if few_decide or counts_add else None
