import itertools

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
from skmipl.crowd import read_votes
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
long = wide.rename_axis("task").reset_index().melt("task", None, "worker", "label").dropna()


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


FORMS = {
    "NaN": np.where(votes < 0, np.nan, votes),
    "lists": wide.to_numpy().tolist(),
    "wide": wide,
    "nullable": pd.DataFrame(votes).astype("Int64").mask(votes < 0),
    "with ids": wide.rename_axis("slide_id").reset_index(),
    "long, shuffled": long.sample(frac=1, random_state=0),
    "annotator": long.rename(columns={"worker": "Annotator"}),
    "repeated": pd.concat([long, long[:50]]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same(form):
    assert_allclose(DawidSkene().fit(FORMS[form]).probas_, DawidSkene().fit(votes).probas_)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("long.csv", lambda path: long.to_csv(path, index=False)),
        ("german.csv", lambda path: long.to_csv(path, sep=";", encoding="utf-16", index=False)),
        ("wide.csv", lambda path: wide.to_csv(path, index=False)),
        ("indexed.csv", wide.to_csv),
        ("wide.xlsx", wide.to_excel),
        ("long.parquet", long.to_parquet),
    ],
)
def test_files_give_the_same(tmp_path, name, write):
    write(tmp_path / name)
    model = DawidSkene().fit(tmp_path / name)
    assert_allclose(model.probas_, DawidSkene().fit(votes).probas_)
    assert model.classes_.tolist() == NAMES.tolist()
    assert model.annotators_.tolist() == [*"pqrst"]


def test_read_votes_orders_by_ids_and_shares_a_vote_among_its_labels():
    table = pd.DataFrame({"id": ["007", "007", "8"], "who": [*"xyx"], "say": ["a; b", "a", "b"]})
    read = read_votes(table, tasks=["8", "9", "007"], worker="who", label="say")
    assert read.to_numpy().tolist() == [["b", None], [None, None], [{"a": 0.5, "b": 0.5}, "a"]]
    with pytest.warns(UserWarning, match="no vote for example '9'"):
        assert DawidSkene().fit(read).likelihood_[1].tolist() == [1, 1]
    with pytest.raises(ValueError, match="task '007'"):
        read_votes(table, tasks=["8", "7"], worker="who", label="say")
    with pytest.raises(ValueError, match="pass label="):
        read_votes(table, worker="who")


def test_one_vote_proves_little_and_an_unchosen_class_keeps_its_column():
    newcomer = np.where(np.arange(300) == 0, truth[0], -1)
    with pytest.warns(UserWarning, match="Nobody chose the class 3"):
        model = DawidSkene(classes=range(4)).fit(np.c_[votes, newcomer])
    assert 0.55 < model.annotator_quality_[-1] < 0.8
    assert model.probas_[:, 3].max() == 0


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([["a", "b"], ["a"]], "unlike row 1"),
        ([[None, None]], "no vote"),
        ([["a", "a"]] * 3, "every vote is 'a'"),
        ([[0, 1], [0.5, 1]], "fraction for example 1"),
        (long.drop(columns="label"), "lacks the column 'label'"),
        (long.assign(task=long.task.mask(long.index == long.index[2])), "no task in row 2"),
        (long[:0], "no rows"),
        (np.zeros((2, 2, 2)), "shape"),
        (5, "got int"),
    ],
)
def test_bad_votes_are_named(table, message):
    with pytest.raises(ValueError, match=message):
        DawidSkene().fit(table)


@pytest.mark.parametrize(
    ("text", "message"),
    [("a,b\na,a\nb,b", "Add a header"), ("id,x,y\n1,a,b\n1,b,b", "repeats the id '1'")],
)
def test_bad_files_are_named(tmp_path, text, message):
    (tmp_path / "votes.csv").write_text(text)
    with pytest.raises(ValueError, match=f"(?s)votes.csv.*{message}"):
        read_votes(tmp_path / "votes.csv")


def test_labels_outside_the_classes_and_absurd_crowds_are_refused():
    with pytest.raises(ValueError, match=r"label 'cow', as for example \d+"):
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


def test_a_long_table_is_matched_by_the_index_of_x():
    model = CrowdClassifier(KernelRidgeClassifier(), n_rounds=1)
    expected = model.fit(X, wide).predict_proba(X)
    named = long.assign(task=[f"s{task}" for task in long.task])
    frame = pd.DataFrame(X, [f"s{row}" for row in range(300)])
    assert_allclose(model.fit(frame, named).predict_proba(X), expected)
    assert_allclose(model.fit(X, long).predict_proba(X), expected)
    with pytest.warns(UserWarning, match="sorted order"):
        assert_allclose(model.fit(X, named).predict_proba(X), expected)
    with pytest.raises(ValueError, match="300 tasks for 200 examples"):
        model.fit(X[:200], named)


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


def test_ids_are_matched_or_ordered_as_people_count():
    model, ids = CrowdClassifier(KernelRidgeClassifier(), n_rounds=1), [f"s{i}" for i in range(300)]
    expected = model.fit(X, wide).transduction_
    shuffled = wide.assign(id=ids, patient="p").sample(frac=1, random_state=0)
    assert_array_equal(model.fit(pd.DataFrame(X, ids), shuffled).transduction_, expected)
    assert read_votes(long.assign(task=np.take(ids, long.task))).index.tolist() == ids


def test_what_is_probably_not_votes_draws_a_warning():
    model = CrowdClassifier(KernelRidgeClassifier(), n_rounds=1)
    with pytest.warns(UserWarning, match="candidate matrix"):
        model.fit(X, np.eye(3, dtype=int)[truth])
    with pytest.warns(UserWarning, match="a total"):
        DawidSkene().fit(np.r_[votes, [[7, 7, 8, 8, 8]]])
    with pytest.warns(UserWarning, match="count from 0|no vote for example 0"):
        model.fit(X, long[long.task > 0])


def test_out_of_fold_probabilities_from_votes_with_routing_on():
    model = CrowdClassifier(make_pipeline(StandardScaler(), LogisticRegression()), n_rounds=1)
    with config_context(enable_metadata_routing=True):
        assert np.mean(cross_val_proba(model, X, wide, cv=2).argmax(axis=1) == truth) > 0.9
