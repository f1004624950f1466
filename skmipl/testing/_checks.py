"""The contract of a classifier of candidate sets, restated for ragged bags."""

import pickle
import random
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.testing import (
    assert_allclose,
    assert_array_equal,
    assert_equal,
    assert_raises,
    assert_raises_regex,
)
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from skmipl._utils.fingerprint import fingerprint
from skmipl.bags import Bags
from skmipl.exceptions import FitWarning

Check = Callable[[Any], None]
CHECKS: dict[Check, str | None] = {}  # each with the attribute that an estimator needs for it


def _check(needs: str | None = None) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        CHECKS[check] = needs
        return check

    return register


def small_bags(
    sizes: Sequence[int] = (1, 9, 2, 5, 3, 7, 4, 6, 8, 2, 3, 5), n_features: int = 4, seed: int = 0
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Return a list of separable bags of three classes, their candidates and true labels."""
    rng, rows = np.random.default_rng(seed), np.arange(len(sizes))
    target = rows % 3
    bags = [
        rng.normal(size=(size, n_features)) + 4 * np.eye(n_features)[label]
        for size, label in zip(sizes, target, strict=True)
    ]
    candidates = np.eye(3, dtype=int)[target]
    candidates[rows, (target + 1 + rows // 3 % 2) % 3] = 1
    return bags, candidates, target


X, S, TARGET = small_bags()
NAMES = np.array(["ant", "bee", "cow"])


def _fresh(estimator: Any, **changes: Any) -> Any:
    """Return a copy that is repeatable, with those of the changes that it has parameters for."""
    wanted = {"random_state": 0, "device": "cpu", "checkpoint": None} | changes
    known = estimator.get_params()
    return clone(estimator).set_params(**{name: v for name, v in wanted.items() if name in known})


def _fitted(estimator: Any) -> Any:
    """Return one fit for all the checks in a row that only read it."""
    return _fit_once(estimator, fingerprint(estimator))


@lru_cache(maxsize=1)
def _fit_once(estimator: Any, parameters: str) -> Any:
    return _fresh(estimator).fit(X, S)


def _has_candidates(estimator: Any) -> bool:
    return hasattr(estimator, "disambiguate")


@_check()
def check_every_container_gives_the_same_model(estimator: Any) -> None:
    stacked = np.stack(small_bags(sizes=[4] * 12)[0])
    model = _fresh(estimator, reduction="mean")
    expected = clone(model).fit(stacked, S).predict_proba(stacked)
    for form in list(stacked), np.fromiter(stacked, object), Bags(stacked), stacked.tolist():
        assert_array_equal(clone(model).fit(form, S).predict_proba(form), expected)


@_check()
def check_every_form_of_y_gives_the_same_model(estimator: Any) -> None:
    named = _fresh(estimator, classes=NAMES).fit(X, S)
    expected = named.predict_proba(X)
    best = NAMES[expected.argmax(axis=1)]
    assert_array_equal(named.predict(X), best if _has_candidates(named) else expected > 0.5)
    from_sets = _fresh(estimator).fit(X, [set(NAMES[row == 1]) for row in S])
    assert_array_equal(from_sets.classes_, NAMES)
    for model in from_sets, _fresh(estimator).fit(X, sparse.csr_array(S)):
        assert_array_equal(model.predict_proba(X), expected)


@_check(needs="disambiguate")
def check_score_is_accuracy_or_covering_rate(estimator: Any) -> None:
    model = _fitted(estimator)
    predicted, rows = model.predict(X), np.arange(12)
    assert_equal(model.score(X, TARGET), np.mean(predicted == TARGET))
    assert_equal(model.score(X, S, rows), np.average(S[rows, predicted], weights=rows))


@_check(needs="disambiguate")
def check_disambiguation_stays_among_the_candidates(estimator: Any) -> None:
    model = _fitted(estimator)
    assert_allclose(model.label_distributions_.sum(axis=1), 1)
    assert_array_equal(model.label_distributions_[S == 0], 0)
    assert_array_equal(model.transduction_, model.label_distributions_.argmax(axis=1))
    others = 1 - np.eye(3, dtype=int)[model.predict(X)]
    expected = np.where(others, model.predict_proba(X), -1).argmax(axis=1)
    assert_array_equal(model.disambiguate(X, others), expected)


@_check(needs="disambiguate")
def check_full_sets_and_two_classes_give_a_label_and_a_distribution(estimator: Any) -> None:
    for y in [[1, 1, 0], [1, 1, 1], [0, 0, 1]] * 4, [[1, 1], [1, 0], [0, 1]] * 4:
        model = _fresh(estimator).fit(X, y)
        assert_equal(model.predict(X).shape, (12,))
        assert_equal(model.predict_proba(X).shape, np.shape(y))
        assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@_check()
def check_a_prediction_ignores_other_bags_and_row_order(estimator: Any) -> None:
    model = _fresh(estimator).fit(*small_bags(sizes=[1, 3, 500] * 4)[:2])
    rng = np.random.default_rng(0)
    for sizes in [1, 500, 3], [17, 17], [2, 1, 1, 17, 3]:
        bags = small_bags(sizes, seed=1)[0]
        alone = np.concatenate([model.predict_proba([rng.permutation(bag)]) for bag in bags])
        assert_allclose(model.predict_proba(bags), alone, atol=_tolerance(estimator))


def _tolerance(estimator: Any) -> float:
    """Allow for a user's own encoder, which predicts in single precision."""
    return 1e-9 if isinstance(getattr(estimator, "encoder", ""), str) else 1e-4


@_check()
def check_a_refit_starts_afresh(estimator: Any) -> None:
    refitted = _fresh(estimator).fit(small_bags(seed=1)[0], TARGET % 2).fit(X, S)
    assert_array_equal(refitted.predict_proba(X), _fitted(estimator).predict_proba(X))


@_check()
def check_inputs_and_parameters_are_left_alone(estimator: Any) -> None:
    instances, candidates = np.concatenate(X).astype(np.float32), S.copy()
    instances.flags.writeable = candidates.flags.writeable = False
    bags, model = Bags.from_instances(instances, [len(bag) for bag in X]), _fresh(estimator)
    before = fingerprint(model.get_params())
    fitted = fingerprint(model.fit(bags, candidates).__getstate__())
    model.predict(bags)
    assert_equal(fingerprint(model.get_params()), before, "fit changed a parameter")
    assert_equal(fingerprint(model.__getstate__()), fitted, "predict changed the model")


@_check()
def check_a_stored_model_predicts_the_same(estimator: Any) -> None:
    model = _fitted(estimator)
    opened = pickle.loads(pickle.dumps(model))
    assert_array_equal(opened.predict_proba(X), model.predict_proba(X))
    if _has_candidates(model):
        assert_array_equal(opened.label_distributions_, model.label_distributions_)


def _global_generators() -> str:
    torch = sys.modules.get("torch")
    return fingerprint([random.getstate(), np.random.get_state(), torch and torch.get_rng_state()])


@_check()
def check_the_seed_alone_decides_and_global_generators_are_untouched(estimator: Any) -> None:
    before = _global_generators()
    again, _ = (_fresh(estimator, random_state=seed).fit(X, S) for seed in (0, None))
    assert_array_equal(again.predict_proba(X), _fitted(estimator).predict_proba(X))
    assert_equal(_global_generators(), before, "a global generator was used")


@_check()
def check_zero_weight_is_the_same_as_leaving_out(estimator: Any) -> None:
    bags, candidates, _ = small_bags(sizes=[2, 3, 4] * 6)
    weighted = _fresh(estimator).fit(bags, candidates, sample_weight=[3] * 12 + [0] * 6)
    fewer = _fresh(estimator).fit(bags[:12], candidates[:12], sample_weight=[3] * 12)
    assert_array_equal(weighted.predict_proba(bags), fewer.predict_proba(bags))
    if _has_candidates(fewer):
        expected = fewer.disambiguate(bags[12:], candidates[12:])
        assert_array_equal(weighted.transduction_[12:], expected)


@_check()
def check_a_class_without_candidates_keeps_its_column(estimator: Any) -> None:
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        model = _fresh(estimator, classes=[*NAMES, "dog"]).fit(X, NAMES[TARGET])
    assert_equal(model.predict_proba(X).shape, (12, 4))
    if _has_candidates(model):
        assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@_check()
def check_a_failed_fit_leaves_nothing_fitted(estimator: Any) -> None:
    model = _fresh(estimator).fit(X, S)
    with assert_raises_regex(ValueError, "NaN or infinity in bag 7"):
        model.fit([bag * np.nan if index == 7 else bag for index, bag in enumerate(X)], S)
    for method in {"predict", "predict_proba", "embed", "attention", "instance_scores"} & {
        *dir(model)
    }:
        assert_raises(NotFittedError, getattr(model, method), X)


@_check(needs="instance_scores")
def check_instance_outputs_follow_the_rows_of_the_input(estimator: Any) -> None:
    model = _fitted(estimator)
    for name in {"attention", "instance_scores"} & {*dir(model)}:
        with suppress(NotImplementedError):  # a network need not offer them
            results, method = getattr(model, name)(X), getattr(model, name)
            width = 3 if name == "instance_scores" else results[0].shape[1]
            assert_equal([result.shape for result in results], [(len(bag), width) for bag in X])
            for forward, backward in zip(results, method([bag[::-1] for bag in X]), strict=True):
                assert_allclose(forward, backward[::-1], atol=_tolerance(estimator))


@_check(needs="attention")
def check_attention_sums_to_one(estimator: Any) -> None:
    model = _fitted(estimator)
    with suppress(NotImplementedError):
        assert_allclose([weights.sum(axis=0) for weights in model.attention(X)], 1)
