import itertools
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from helpers import quick
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skmipl
from skmipl import CrowdClassifier, DawidSkene, KernelRidgeClassifier
from skmipl.datasets import make_mipl_bags
from skmipl.inspection import AnnotatorDisplay, unwrap
from skmipl.model_selection import CandidateKFold, cross_val_proba

NAMES = np.array(["ant", "bee", "cow"])
SKILLS = np.array([0.9, 0.75, 0.6, 0.3, 0.0])  # the chance of knowing, and not guessing


def simulate(truth, answered=0.7):
    rng, shape = np.random.default_rng(0), (len(truth), len(SKILLS))
    votes = np.where(rng.random(shape) < SKILLS, truth[:, None], rng.integers(3, size=shape))
    asked = rng.random(shape) < answered
    asked[np.arange(len(truth)), rng.integers(len(SKILLS), size=len(truth))] = True
    return np.where(asked, votes, -1)


X, truth = make_blobs(300, centers=3 * np.eye(3), random_state=0)
votes = simulate(truth)
wide = pd.DataFrame(np.where(votes >= 0, NAMES[votes], None), columns=[*"pqrst"])


def test_without_shrinkage_it_is_the_published_algorithm():
    posterior = (votes[:, :, None] == range(3)).sum(axis=1) / (votes >= 0).sum(axis=1)[:, None]
    for _ in range(4):
        confusions = np.zeros((5, 3, 3))
        for a, given in itertools.product(range(5), range(3)):
            confusions[a, :, given] = posterior[votes[:, a] == given].sum(axis=0)
        confusions /= confusions.sum(axis=2, keepdims=True)
        likelihood = np.array(
            [np.prod([confusions[a, :, v] for a, v in enumerate(r) if v >= 0], 0) for r in votes]
        )
        posterior = likelihood * posterior.mean(axis=0)
        posterior /= posterior.sum(axis=1, keepdims=True)
    model = DawidSkene(shrinkage=0, max_iter=4, tol=0).fit(votes)
    assert_allclose(model.confusions_, confusions, atol=1e-8)
    assert_allclose(model.probas_, posterior, atol=1e-8)
    assert_allclose(model.likelihood_, likelihood / likelihood.max(axis=1)[:, None], atol=1e-8)


def test_it_finds_the_skills_and_beats_the_majority():
    model = DawidSkene().fit(votes)
    assert_allclose(model.annotator_quality_, SKILLS + (1 - SKILLS) / 3, atol=0.08)
    assert_array_equal(model.n_votes_, (votes >= 0).sum(axis=0))
    majority = (votes[:, :, None] == range(3)).sum(axis=1).argmax(axis=1)
    assert np.mean(model.labels_ == truth) > np.mean(majority == truth) + 0.03


def test_one_vote_proves_little_and_an_unchosen_class_keeps_its_column():
    newcomer = np.where(np.arange(300) == 0, truth[0], -1)
    with pytest.warns(UserWarning, match="Nobody chose the class 3"):
        model = DawidSkene(classes=range(4)).fit(np.c_[votes, newcomer])
    assert 0.55 < model.annotator_quality_[-1] < 0.8
    assert model.probas_[:, 3].max() == 0


def test_labels_outside_the_classes_and_absurd_crowds_are_refused():
    with pytest.raises(ValueError, match=r"label 'cow', outside .*, as for example \d+"):
        DawidSkene(classes=["ant", "bee"]).fit(wide)
    with pytest.raises(ValueError, match="limit"):
        DawidSkene(classes=range(4000)).fit(votes)


@pytest.mark.parametrize(
    "estimator",
    [KernelRidgeClassifier(), make_pipeline(StandardScaler(), LogisticRegression())],
    ids=["of candidates", "of exact labels"],
)
def test_features_expose_an_annotator_whom_nobody_overlaps(estimator):
    alone = simulate(truth, answered=0)
    model = CrowdClassifier(estimator).fit(X, alone)
    assert model.annotator_quality_[0] > 0.75 > 0.5 > model.annotator_quality_[-1]
    assert np.mean(model.transduction_ == truth) > np.mean(alone.max(axis=1) == truth) + 0.15
    assert model.score(X, truth) == np.mean(model.predict(X) == truth) > 0.9


def test_a_classifier_that_memorises_cannot_confirm_itself():
    noise = np.random.default_rng(0).normal(size=(300, 50))
    model = CrowdClassifier(skmipl.PLKNNClassifier(n_neighbors=1)).fit(noise, votes)
    assert np.mean(model.oof_proba_.argmax(axis=1) == truth) < 0.45
    assert np.mean(model.transduction_ == DawidSkene().fit_predict(votes)) > 0.95


def test_it_works_in_a_pipeline_in_a_search():
    pipeline = make_pipeline(StandardScaler(), CrowdClassifier(KernelRidgeClassifier(), n_rounds=1))
    search = GridSearchCV(pipeline, {"crowdclassifier__shrinkage": [1, 5]}, cv=CandidateKFold(2))
    assert np.mean(search.fit(X, wide).predict(X) == NAMES[truth]) > 0.9
    assert isinstance(unwrap(search)[0], KernelRidgeClassifier)
    display = AnnotatorDisplay.from_estimator(search)
    assert display.annotators.tolist() == [*"pqrst"]
    assert display.ax_.get_yticklabels()[0].get_text().startswith("p: ")
    with pytest.raises(ValueError, match="needs a fitted"):
        AnnotatorDisplay.from_estimator(pipeline)


@pytest.mark.filterwarnings("ignore:.*learnt nothing")
@pytest.mark.parametrize("cls", [skmipl.MIPLClassifier, skmipl.AutoMIPLClassifier])
def test_it_takes_bags_and_groups(cls):
    toy = make_mipl_bags(n_bags=60, n_classes=3, random_state=0)
    model = CrowdClassifier(quick(cls), n_rounds=1)
    model.fit(toy.data, simulate(toy.target), groups=np.arange(60) // 3)
    assert np.mean(model.transduction_ == toy.target) > 0.75
    assert len(unwrap(model)[0].instance_scores(toy.data)) == 60


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (KNeighborsClassifier(), "neither weighted candidates nor sample_weight"),
        (skmipl.LWSClassifier(), "LWSClassifier"),
        (StandardScaler(), "has predict_proba"),
    ],
)
def test_an_unsuitable_estimator_is_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        CrowdClassifier(estimator).fit(X, votes)


def test_a_row_of_totals_draws_a_warning():
    with pytest.warns(UserWarning, match="a total"):
        DawidSkene().fit(np.r_[votes, [[7, 7, 8, 8, 8]]])


def test_out_of_fold_probabilities_from_votes_with_routing_on():
    model = CrowdClassifier(make_pipeline(StandardScaler(), LogisticRegression()), n_rounds=1)
    with config_context(enable_metadata_routing=True):
        assert np.mean(cross_val_proba(model, X, wide, cv=2).argmax(axis=1) == truth) > 0.9


def test_verified_examples_are_never_overruled():
    given, verified = votes.copy(), np.arange(300) < 5
    given[:5] = np.where(np.arange(5) == 4, (truth[:5, None] + 1) % 3, -1)  # by the guesser alone
    model = CrowdClassifier(KernelRidgeClassifier(), n_rounds=1)
    assert (model.fit(X, given).transduction_[:5] != given[:5, 4]).sum() >= 3
    model.fit(X, given, verified=verified)
    assert_array_equal(model.label_distributions_[:5], np.eye(3)[given[:5, 4]])
    with pytest.raises(ValueError, match="several labels"):
        model.fit(X, votes, verified=np.ones(300, bool))


@pytest.mark.parametrize(("stack", "n_fits"), [("Auto", 1), ("own", 3)])
def test_a_stack_judges_itself_and_the_default_is_fitted_once(stack, n_fits):
    estimator = {
        "Auto": skmipl.AutoMIPLClassifier(random_state=0),
        "own": skmipl.CandidateStackingClassifier([("ridge", KernelRidgeClassifier())], cv=2),
    }[stack]
    cls = type(estimator)
    with mock.patch.object(cls, "_fit", autospec=True, side_effect=cls._fit) as fit:
        model = CrowdClassifier(estimator, n_rounds=2).fit(X[:90], votes[:90])
    assert fit.call_count == n_fits
    assert model.oof_proba_.folds is model.estimator_.oof_proba_.folds
    assert np.mean(model.transduction_ == truth[:90]) > 0.9
