import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import quick, seeded, write_bag
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import GridSearchCV

from skmipl import MIMLClassifier, MIPLClassifier
from skmipl.datasets import load_arff, load_bag_folder, load_bag_table, load_mat
from skmipl.inspection import EmbeddingDisplay, EvidenceDisplay
from skmipl.model_selection import CandidateKFold, CandidateShuffleSplit, compare, cross_val_proba
from skmipl.testing import check_classifier

NAMES = np.array(["ant", "bee", "cow"])


def recordings(n_bags, size=6, seed=0):
    """Instance c of a bag shows class c, if the bag has it."""
    rng = np.random.default_rng(seed)
    y, bags = (rng.random((n_bags, 3)) < 0.4).astype(int), rng.normal(size=(n_bags, size, 8))
    bags[:, range(3), range(3)] += 7 * y
    return bags, y


(X, Y), (X_test, Y_test) = recordings(150), recordings(200, seed=1)


@pytest.fixture(scope="module")
def fitted():
    return seeded(MIMLClassifier, max_epochs=25, embedding_dim=32, classes=NAMES).fit(X, Y)


def test_it_learns_lists_and_their_absence(fitted):
    assert f1_score(Y_test, fitted.predict(X_test), average="micro") > 0.95
    assert fitted.predict(X_test)[~Y_test.any(axis=1)].mean() < 0.05
    assert fitted.predict_proba(X_test).mean() == pytest.approx(Y_test.mean(), abs=0.03)
    assert (
        EvidenceDisplay.from_estimator(
            fitted, X, int(Y[:, 1].argmax()), label="bee"
        ).values.argmax()
        == 1
    )


def test_a_label_is_present_if_any_instance_has_it():
    model = quick(MIMLClassifier, calibration_fraction=0).fit(X, Y)
    chances = -np.expm1(-np.array(model.instance_scores(X)))
    assert (chances.sum(axis=2) < 1).all()
    assert_allclose(model.predict_proba(X), 1 - (1 - chances).prod(axis=1))


def test_instances_take_labels_from_the_list(fitted):
    found = np.array(fitted.predict_instances(X_test, background="-"))
    assert np.mean(found[:, :3] == np.where(Y_test, NAMES, "-")) > 0.9
    assert np.mean(found[:, 3:] == "-") > 0.98
    given = fitted.predict_instances(X_test[:2], [{"cow"}, set()], min_proba=0)
    assert [set(labels) for labels in given] == [{"cow"}, {None}]
    unknown = fitted.predict_instances(X_test, np.full(Y_test.shape, np.nan))
    assert_array_equal(unknown, fitted.predict_instances(X_test))


@pytest.mark.parametrize(
    "y",
    [
        [set(NAMES[row == 1]) for row in Y],
        Y.tolist(),
        pd.DataFrame(Y, columns=NAMES, dtype="boolean")[NAMES[::-1]],
    ],
    ids=["sets", "lists", "frame"],
)
def test_every_form_of_y_gives_the_same(y):
    model = quick(MIMLClassifier, classes=NAMES, max_epochs=1)
    assert_array_equal(model.fit(X, y).predict_proba(X), model.fit(X, Y).predict_proba(X))
    assert model.score(X, y) == model.score(X, Y)


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, pd.DataFrame, sparse.csr_array])
def test_minus_one_for_absent_is_refused_since_scorers_misread_it(form, fitted):
    with pytest.raises(ValueError, match=r"np.maximum\(y, 0\)"):
        quick(MIMLClassifier).fit(X, form(2 * Y - 1))
    assert fitted.score(X, 2 * Y - 1) == fitted.score(X, Y)


def test_unknown_entries_are_not_read_as_absent(fitted):
    hidden = np.where(np.random.default_rng(5).random(Y.shape) < 0.4, np.nan, Y)
    hidden[0] = np.nan
    model = seeded(MIMLClassifier, max_epochs=30, embedding_dim=32, classes=NAMES)
    model.fit(X, pd.DataFrame(hidden, columns=NAMES)[NAMES[::-1]])
    assert f1_score(Y_test, model.predict(X_test), average="micro") > 0.9
    assert fitted.score(X, hidden.tolist()) > 0.99


def test_labels_that_are_never_or_always_present():
    y = np.c_[Y[:, :1], np.ones(150), np.zeros(150)]
    with pytest.warns(UserWarning, match="No training example has the class 2"):
        model = quick(MIMLClassifier).fit(X, y)
    assert_array_equal(model.predict(X_test)[:, 1:], [[1, 0]] * 200)


@pytest.mark.parametrize(
    ("y", "message"),
    [(0 * Y, "No training example has any"), (Y - np.roll(Y, 1), "either 0 or -1"), (Y / 2, "0.5")],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        quick(MIMLClassifier).fit(X, y)


def test_an_empty_candidate_set_points_here():
    with pytest.raises(ValueError, match="MIMLClassifier"):
        MIPLClassifier().fit(X, Y)


@pytest.mark.parametrize("loss", ["an", "an-ls", "wan", "epr", "role", "em", "em-apl"])
def test_one_known_label_is_enough(loss):
    ranked = Y * np.random.default_rng(0).random(Y.shape)
    observed = Y * (ranked == ranked.max(axis=1, keepdims=True))
    model = seeded(MIMLClassifier, loss=loss, expected_labels=1.2, max_epochs=20, embedding_dim=32)
    assert average_precision_score(Y_test, model.fit(X, observed).predict_proba(X_test)) > 0.85
    assert model.predict_proba(X).sum(axis=1).mean() == pytest.approx(1.2, abs=0.01)


@pytest.mark.untraced
def test_the_common_checks():
    check_classifier(MIMLClassifier(max_epochs=2, embedding_dim=8))


def test_one_instance_in_three_hundred_from_a_lazy_folder(tmp_path):
    (bags, y), (new, truth) = recordings(80, 300), recordings(50, 300, seed=1)
    for number, bag in enumerate(bags):
        write_bag(tmp_path / f"{number}.npy", bag)
    lists = [";".join(NAMES[row == 1]) for row in y]
    pd.DataFrame({"id": range(80), "labels": lists}).to_csv(tmp_path / "labels.csv", index=False)
    loaded = load_bag_folder(tmp_path, multi_label=True)
    assert_array_equal(loaded.target, y)
    model = seeded(MIMLClassifier, max_epochs=25, embedding_dim=32).fit(loaded.data, loaded.target)
    assert average_precision_score(truth, model.predict_proba(new)) > 0.95


def test_searches_take_scikit_learns_scorers():
    model, cv = quick(MIMLClassifier, max_epochs=1), CandidateKFold(2)
    search = GridSearchCV(model, {"lr": [1e-6, 0.1]}, cv=cv, scoring="average_precision")
    assert search.fit(X, Y).best_params_ == {"lr": 0.1}
    assert cross_val_proba(model, X, Y, cv=2).shape == Y.shape


@pytest.mark.parametrize("grouped", [False, True])
def test_splitters_balance_each_label(grouped):
    y = np.random.default_rng(0).random((600, 12)) < np.geomspace(0.4, 0.03, 12)
    groups = np.arange(600) // 3 if grouped else None
    for cv, share in (CandidateKFold(5), 0.2), (CandidateShuffleSplit(2), 0.3):
        for train, test in cv.split(y, y, groups):
            assert_allclose(y[test].sum(axis=0), share * y.sum(axis=0), atol=2.5, rtol=0.1)
            assert len(test) == pytest.approx(600 * share, rel=0.1)
            assert not grouped or not set(groups[train]) & set(groups[test])


def test_tables_tell_an_empty_list_from_a_missing_one():
    table = pd.DataFrame({"bag": [*"pqrst"], "labels": ["a; b", "", "None", "[]", "NA"], "x": 1.0})
    with pytest.raises(ValueError, match="multi_label=True"):
        load_bag_table(table[:2])
    with pytest.raises(ValueError, match="missing in row 4"):
        load_bag_table(table, multi_label=True)
    bags = load_bag_table(table[:4], multi_label=True)
    assert (bags.target.tolist(), bags.candidates) == ([[1, 1], [0, 0], [0, 0], [0, 0]], None)
    ticks = pd.DataFrame({"bag": [*"pq"], "a": [1, -1], "b": [-1, -1], "x": 1.0})
    assert load_bag_table(ticks, label=["a", "b"], multi_label=True).target.tolist() == [
        [1, 0],
        [0, 0],
    ]


def test_arff_files_may_have_signs_and_unknown_labels(tmp_path):
    head = "@attribute x real\n@attribute a real\n@attribute b real\n@data\n"
    (tmp_path / "signs.arff").write_text(f"{head}0,1,-1\n0,?,-1")
    assert_array_equal(load_arff(tmp_path / "signs.arff", labels=2).target, [[1, 0], [np.nan, 0]])


def test_the_classic_files_go_straight_in(real_data):
    birds = load_arff(real_data / "miml" / "miml_birds.arff.gz")
    for bags in birds, load_mat(real_data / "miml" / "miml-image-data.mat"):
        model = quick(MIMLClassifier, classes=bags.classes, max_epochs=1).fit(
            bags.data, bags.target
        )
        assert model.predict(bags.data).shape == bags.target.shape


def test_bags_without_a_label_count_under_class_weights_and_early_stopping():
    weighted = quick(MIMLClassifier, class_weight=dict.fromkeys(range(3), 1)).fit(X, Y)
    plain = quick(MIMLClassifier).fit(X, Y)
    assert_allclose(weighted.predict_proba(X), plain.predict_proba(X), atol=1e-3)
    stopped = quick(MIMLClassifier, loss="wan", early_stopping=True).fit(X, Y)
    assert np.isfinite(stopped.net_.history[:, "valid_loss"]).all()


def test_labels_that_cannot_be_learnt_as_given_are_named():
    with pytest.warns(UserWarning, match="known to lack the labels 0, 1, 2"):
        quick(MIMLClassifier).fit(X, np.where(Y, 1, np.nan))
    with pytest.raises(ValueError, match="one column"):
        quick(MIMLClassifier).fit(X, Y[:, :1])


def test_a_checkpoint_reopens(tmp_path):
    model = quick(MIMLClassifier, loss="role", expected_labels=1.2, checkpoint=tmp_path)
    assert_array_equal(model.fit(X, Y).predict_proba(X), model.fit(X, Y).predict_proba(X))


def test_compare_takes_a_loaders_bunch():
    bags, model = {"data": X, "candidates": None, "target": Y}, quick(MIMLClassifier)
    result = compare({"a": model}, {"b": bags}, [(range(100), range(100, 150))], verbose=0)
    assert result.scores("a", "b") == model.fit(X[:100], Y[:100]).score(X[100:], Y[100:])


def test_displays_of_one_true_label_refuse(fitted):
    with pytest.raises(ValueError, match="one true label"):
        EmbeddingDisplay.from_estimator(fitted, X)


@pytest.mark.parametrize("cls", [MIMLClassifier, MIPLClassifier])
@pytest.mark.parametrize("shape", [(1, 8), (400, 70)])
def test_a_stored_model_holds_no_instance(cls, shape):
    bags = np.random.default_rng(0).normal(size=(12, *shape)).astype(np.float32)
    stored = pickle.dumps(quick(cls, max_epochs=1).fit(bags, np.eye(3)[np.arange(12) % 3]))
    rows = bags[:, :20].reshape(-1, shape[1])[:, :2]
    assert not any(row.astype(kind).tobytes() in stored for row in rows for kind in ("f4", "f8"))
    assert len(stored) < 40_000  # and nothing that grows with the 1.3 MB of instances
