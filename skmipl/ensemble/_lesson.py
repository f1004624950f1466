"""Fit the kernel machine on all examples and on any fold, preparing and reading labels once."""

from dataclasses import astuple
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler

from skmipl._core.classifier import TrainingSet
from skmipl._labels.calibration import gain_over_shares, normalise, probabilities
from skmipl._labels.process import FittedProcess, fit_process
from skmipl._utils import rules as rule
from skmipl._utils.ridge import KernelMap, LeaveOut, copies_of, landmarks_among
from skmipl._utils.validation import make_rng
from skmipl.bags import Bags
from skmipl.ensemble._description import (
    Patterns,
    describe,
    inverse_covariance,
    join,
    sample_instances,
)
from skmipl.ensemble._rounds import Reading, settle

_PENALTY, _HEADS = 0.1, (0.04, 1.0)  # of the rounds, and of a close and a smooth last fit
_TO_LOGITS = 10.0  # about the factor that makes logits of a regression on shares


class Summaries:
    """All that fits on any part of some examples share, since it needs no labels."""

    def __init__(
        self, bags: Bags, are_bags: bool, random_state: rule.Seed, n_components: int = 1000
    ) -> None:
        rng = np.random.default_rng(make_rng(random_state).randint(2**31))
        self.patterns = None
        if are_bags:
            self.patterns = Patterns.of(sample := sample_instances(bags, rng), rng)
            self.sample = self.patterns.as_terms(self.patterns.respond(sample))
            self.inverse = inverse_covariance(self.sample)
        views, self.terms = describe(bags, self.patterns, title="Reading the bags")
        scalers = [StandardScaler().fit(view) for view in views]
        self.moments = [(scaler.mean_, scaler.scale_) for scaler in scalers]
        self.table = table = join(views, self.moments)
        self.widths, self.rng = [view.shape[1] for view in views], rng
        landmarks = landmarks_among(table, n_components, rng, bags.sizes if are_bags else None)
        self.kernel = KernelMap.on(landmarks.astype(np.float32).astype(float), 1.0)
        self.features = self.kernel(table).astype(np.float32)

    @cached_property
    def points(self) -> np.ndarray:
        """The leading components of the examples, with a mean variance of 1."""
        from skmipl._training.leave_one_out import principal_axes

        points = (self.table - self.table.mean(axis=0)) @ principal_axes(self.table, 96, self.rng)[
            0
        ]
        return points / (points.std() + 1e-12)

    def probe(self, rows: np.ndarray, settled: np.ndarray, weight: np.ndarray) -> tuple:
        """Regress the bags' labels on single instances, in standard deviations of the result."""
        targets = (settled - weight @ settled / weight.sum()) * weight[:, None]
        slopes = self.inverse @ (self.terms[rows].T @ targets)
        typical = self.sample @ slopes
        spread = typical.std(axis=0) + 1e-12
        return (slopes / spread).astype(np.float32), -typical.mean(axis=0) / spread


class Lesson:
    """What all the labels say about how they arose, and the fits that follow from it."""

    def __init__(
        self, summaries: Summaries, data: TrainingSet, units: Any, shares: np.ndarray | None = None
    ) -> None:
        self.summaries, labels = summaries, data.labels
        self.weight = weight = data.sample_weight / data.sample_weight.mean()
        verified = np.zeros(len(labels), bool) if data.verified is None else data.verified
        self.copies = copies_of(labels, units)
        self.ridge = ridge = LeaveOut(summaries.features, weight, _PENALTY, self.copies)
        self.exactness = ridge(1.0 * (data.candidates.sum(axis=1, keepdims=True) == 1))[:, 0]

        def account_for(targets: np.ndarray, start: FittedProcess | None) -> FittedProcess:
            proba = probabilities(_TO_LOGITS * ridge(targets).astype(float))
            known: Any = {"start": start, "shares": shares, "exactness": self.exactness}
            process = fit_process(labels, proba, weight, verified, **known)
            self.reading = Reading.of(process, labels, weight, verified, shares)
            self.settled = self._settle(ridge, slice(None))
            return process

        # Rounds let a label confirm itself through its neighbours, so the account is chosen
        # before any, and only its numbers are improved after them.
        self.process = account_for(normalise(labels.astype(float)), None)
        if self.process.account.terms:
            self.process = account_for(self.settled, self.process)
        self.solution = self._solve(ridge, np.arange(len(labels)), self.settled)

    def learn(self, rows: np.ndarray) -> tuple:
        """Settle the labels of these examples afresh, and return their solution."""
        weight, copies = self.weight[rows], None if self.copies is None else self.copies[rows]
        ridge = LeaveOut(self.summaries.features[rows], weight, _PENALTY, copies)
        return self._solve(ridge, rows, self._settle(ridge, rows))

    def _settle(self, ridge: LeaveOut, rows: Any) -> np.ndarray:
        points = self.summaries.points[rows] if self.reading.has_anchors else np.empty(0)
        return settle(ridge, points, self.reading[rows], self.weight[rows])

    def left_out(self) -> np.ndarray:
        """Return each example's logits from all the others, which the rounds make too good."""
        return _TO_LOGITS * self.ridge(self.settled)

    def gain(self, *scores: np.ndarray) -> float:
        """Return the nats that these held-out scores add to the classes' shares."""
        likelihood, shares = self.process.likelihood, self.process.shares
        return gain_over_shares(np.array(scores), likelihood, self.weight, shares)[0]

    def scores_by_view(self, number: int) -> np.ndarray:
        """Return rough left-out logits from one view of the bags alone."""
        view = np.split(self.summaries.table, np.cumsum(self.summaries.widths), axis=1)[number]
        features = KernelMap.on(landmarks_among(view, 256, self.summaries.rng), 1.0)(view)
        return _TO_LOGITS * LeaveOut(features, self.weight, _PENALTY, self.copies)(self.settled)

    def _solve(self, ridge: LeaveOut, rows: np.ndarray, settled: np.ndarray) -> tuple:
        heads = _TO_LOGITS * np.array([ridge.solve(settled, penalty) for penalty in _HEADS])
        has_instances = self.summaries.patterns is not None
        probe = self.summaries.probe(rows, settled, self.weight[rows]) if has_instances else None
        return heads, probe

    def scores(self, solution: tuple, rows: np.ndarray) -> np.ndarray:
        """Return the logits of these examples under each penalty."""
        return self.summaries.features[rows] @ solution[0][:, :-1] + solution[0][:, -1:]

    def state(self, solution: tuple, factors: np.ndarray) -> dict[str, Any]:
        """Return what a ``SummaryClassifier`` predicts by, given a factor for each penalty."""
        kernel, patterns = self.summaries.kernel, self.summaries.patterns
        head = np.tensordot(factors, solution[0], 1)
        dual = kernel.projection @ head[:-1]
        return {
            "_regressor_": (kernel.landmarks.astype(np.float32), kernel.gamma, dual, head[-1]),
            "_moments_": self.summaries.moments,
            "_patterns_": patterns and astuple(patterns),
            "_probe_": solution[1],
        }
