"""Columns and rows that have names are paired by them, or else the user is told."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import quick
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline

from skmipl import (
    BagReducer,
    Bags,
    CandidateBinarizer,
    PLKNNClassifier,
    PRODENClassifier,
    SinglePositiveClassifier,
)
from skmipl._labels.matrix import column_names, named_candidates
from skmipl._labels.parsing import parse_labels
from skmipl.datasets import load_bag_table, make_candidates, make_mipl_bags, make_single_positive
from skmipl.inspection import (
    CooccurrenceDisplay,
    EmbeddingDisplay,
    LabelProbabilityDisplay,
    LabelWeightsDisplay,
    ReliabilityDisplay,
)
from skmipl.metrics import (
    approximated_accuracy,
    candidate_log_loss,
    covering_rate,
    expected_calibration_error,
    get_scorer,
    intraclass_correlation,
    normalized_coverage,
    one_error,
)
from skmipl.model_selection import CandidateKFold, cross_val_proba

EYE = np.eye(3, dtype=int)
PROBA = np.array([[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.1, 0.3, 0.6]])
LOSS = pytest.approx(-np.log([0.8, 0.7, 0.6]).mean())
METRICS = [
    approximated_accuracy,
    candidate_log_loss,
    expected_calibration_error,
    normalized_coverage,
    one_error,
]


def cohort(classes, order=None):
    """Return four bags of each class, which lie at a place that depends on its name."""
    places = [10.0 * (ord(label) if isinstance(label, str) else label) for label in classes]
    table = {"bag": range(4 * len(classes)), "label": list(classes) * 4, "x": places * 4}
    return load_bag_table(pd.DataFrame(table).eval("x = x + bag / 100"), classes=order)


def fitted(data, **params):
    return PLKNNClassifier(n_neighbors=3, **params).fit(data.data, data.candidates)


class TestColumnsOfScores:
    @pytest.mark.parametrize("metric", METRICS)
    @pytest.mark.parametrize("classes", [["a", "b", "c"], [1, 2, 3]])
    @pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
    def test_their_order_does_not_count(self, metric, classes, frame):
        spell = str if frame is pl.DataFrame else lambda label: label
        table = frame({spell(classes[c]): PROBA[:, c] for c in (2, 0, 1)})
        expected = pytest.approx(metric(classes, PROBA))
        assert metric(classes, table.to_numpy()) != expected
        assert metric(classes, table) == expected
        assert metric(EYE, table, classes=classes) == expected
        assert metric(named_candidates(EYE, classes), table) == expected

    @pytest.mark.parametrize("header", ["proba_c proba_a proba_b", "P(c) P(a) P(b)", "C A B"])
    def test_the_same_words_round_every_class(self, header):
        table = pd.DataFrame(PROBA[:, [2, 0, 1]], columns=header.split())
        assert candidate_log_loss(list("abc"), table) == LOSS

    @pytest.mark.parametrize("header", [None, ["0", "1", "2"], ["p0", "p1", "p2"]])
    @pytest.mark.parametrize("classes", [["c", "a", "b"], [1, 2, 3]])
    def test_columns_that_name_no_class_follow_classes(self, header, classes):
        table = pd.DataFrame(PROBA, columns=header)
        assert candidate_log_loss(classes, table, classes=classes) == LOSS

    @pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
    def test_a_default_header_only_counts(self, frame):
        assert candidate_log_loss([2, 0, 1], frame(PROBA), classes=[2, 0, 1]) == LOSS

    def test_labels_need_not_mention_every_column(self):
        table = pd.DataFrame(PROBA, columns=["b", "c", "a"])
        loss = candidate_log_loss(["a", "b", "a"], table)
        assert loss == pytest.approx(-np.log([0.1, 0.2, 0.6]).mean())

    def test_a_label_without_a_column_is_never_predicted(self):
        with pytest.warns(UserWarning, match="label 'a' .*never predicted"):
            error = one_error(list("abc"), pd.DataFrame(PROBA[[2, 0, 1]], columns=list("bcd")))
        assert error == pytest.approx(1 / 3)

    def test_a_name_that_only_ends_like_a_class_is_not_taken_for_it(self):
        table = pd.DataFrame([[0.9, 0.1], [0.2, 0.8]], columns=["normal", "non tumor"])
        with pytest.raises(ValueError, match="'non tumor' in the place of the class 'tumor'"):
            candidate_log_loss(["normal", "tumor"], table)

    def test_a_plain_matrix_goes_by_position(self):
        assert candidate_log_loss(EYE, pd.DataFrame(PROBA, columns=list("cab"))) == LOSS
        with pytest.warns(UserWarning, match="columns 2, 0, 1, and is paired by position"):
            assert candidate_log_loss(EYE, pd.DataFrame(PROBA, columns=[2, 0, 1])) == LOSS

    def test_predictions_are_labels_and_never_positions(self):
        y = named_candidates(EYE, [1, 2, 3])
        assert covering_rate(y, [1, 2, 2]) == pytest.approx(2 / 3)
        with pytest.raises(ValueError, match="y_pred has the labels 0, 1, 2"):
            covering_rate(y, [0, 1, 2])


class TestColumnsOfCandidates:
    @pytest.mark.parametrize("classes", [["g_0", "g_1", "g_2"], ["g_2", "g_1", "g_0"]])
    def test_names_that_end_in_their_position_are_names(self, classes):
        candidates, _ = parse_labels(pd.get_dummies(["g_0", "g_1"]), classes)
        assert np.array(classes)[candidates.argmax(axis=1)].tolist() == ["g_0", "g_1"]
        with pytest.raises(ValueError, match="label 'g_0'"):
            parse_labels(pd.get_dummies(classes), ["g_1", "g_2", "g_3"])

    def test_a_header_of_text_spells_numbers(self):
        table = pd.DataFrame(EYE, columns=["0", "1", "2"])
        assert_array_equal(parse_labels(table, [2, 0, 1])[0], EYE[:, [2, 0, 1]])
        assert_array_equal(parse_labels(pl.DataFrame(EYE), [2, 0, 1])[0], EYE)

    @pytest.mark.parametrize("classes", ["abc", [3, 5, 7]])
    def test_without_classes_a_model_takes_the_names_of_the_columns(self, classes):
        data = cohort(classes)
        model = fitted(data)
        assert_array_equal(model.classes_, list(classes))
        assert_array_equal(model.predict(data.data), data.target)
        assert model.score(data.data, data.candidates) == 1

    @pytest.mark.parametrize("classes", [None, list("abc"), list("xyz"), [1, 2, 3]])
    def test_a_second_cohort_in_another_order(self, classes):
        model, second = fitted(cohort("abc"), classes=classes), cohort("abc", list("cab"))
        model = pickle.loads(pickle.dumps(model))
        X, y = second.data, second.candidates
        assert model.score(X, y) == get_scorer("covering_rate")(model, X, y) == 1
        assert_array_equal(model.disambiguate(X, y), model.predict(X))
        assert ReliabilityDisplay.from_estimator(model, X, y).accuracy.min() == 1

    @pytest.mark.parametrize("named", [True, False])
    @pytest.mark.parametrize(
        ("first", "second"), [("abc", "bcd"), ("abc", "abd"), ([0, 1, 2], [1, 2, 3])]
    )
    def test_a_second_cohort_with_another_class(self, named, first, second):
        model, test = fitted(cohort(first), classes=list(first) if named else None), cohort(second)
        with pytest.warns(UserWarning, match=f"label '?{second[-1]}'? .*never predicted"):
            assert model.score(test.data, test.candidates) == pytest.approx(2 / 3)
        with pytest.raises(ValueError, match="outside the classes"):
            model.disambiguate(test.data, test.candidates)

    def test_a_second_cohort_that_lacks_a_class(self):
        train, test = cohort("abc"), cohort("bc")
        assert fitted(train).score(test.data, test.candidates) == 1
        model = PLKNNClassifier(n_neighbors=3).fit(train.data, train.target)
        assert model.score(test.data, test.candidates) == 1

    def test_numbers_that_may_be_shifted_or_be_other_classes(self):
        train, test = cohort([0, 1, 2]), cohort([1, 2, 3])
        model = PLKNNClassifier(n_neighbors=3).fit(train.data, train.target)
        with pytest.raises(ValueError, match="columns 1, 2, 3 in the place of the classes 0, 1, 2"):
            model.score(test.data, test.candidates)
        assert model.fit(test.data, np.asarray(test.candidates)).score(test.data, test.candidates)

    def test_a_second_cohort_that_shares_no_class(self):
        test = cohort("xyz")
        with pytest.raises(ValueError, match="'z' in the place of the classes 'a', 'b', 'c'"):
            fitted(cohort("abc")).score(test.data, test.candidates)

    def test_through_a_search_and_a_pipeline(self):
        train, test = cohort("abc"), cohort("abc", list("cab"))
        pipeline = make_pipeline(BagReducer(), PLKNNClassifier(n_neighbors=2))
        search = GridSearchCV(pipeline, {}, cv=CandidateKFold(2)).fit(train.data, train.candidates)
        assert get_scorer("covering_rate")(search, test.data, test.candidates) == 1

    def test_several_labels(self):
        X, y = np.tile(10.0 * EYE, (4, 1)), np.tile(EYE, (4, 1))
        model = quick(SinglePositiveClassifier).fit(X, named_candidates(y, list("abc")))
        turned = named_candidates(y[:, ::-1], list("cba"))
        assert model.score(X, turned) == model.score(X, y) != model.score(X, y[:, ::-1])

    def test_a_new_fit_forgets_the_names(self):
        first, second = cohort("abc"), cohort("abc", list("cab"))
        model = fitted(first).fit(second.data, np.asarray(second.candidates))
        assert model.score(second.data, second.candidates) == 1

    @pytest.mark.parametrize(
        ("names", "classes", "columns"),
        [
            ("abc", list("cab"), [2, 0, 1]),
            ("abc", list("xyz"), [0, 1, 2]),
            ([0, 1, 2], [1, 2, 3], [0, 1, 2]),
            ([1, 2, 5], [0, 1, 2], [0, 1, 2]),
        ],
    )
    def test_classes_reorders_or_renames(self, names, classes, columns):
        y = named_candidates(EYE, list(names))
        assert_array_equal(parse_labels(y, classes)[0], EYE[:, columns])

    @pytest.mark.parametrize(
        ("names", "classes"),
        [("abc", list("abx")), ([0, 1, 2], [2, 1, 0]), ([2, 3, 4], [1, 2, 3])],
    )
    def test_where_either_may_be_meant_the_user_must_choose(self, names, classes):
        with pytest.raises(ValueError, match=r"pair them by position, pass np\.asarray\(y\)"):
            parse_labels(named_candidates(EYE, list(names)), classes)

    def test_a_fold_whose_model_has_other_classes(self):
        class Renaming(PLKNNClassifier):
            def _read_labels(self, *given):
                return super()._read_labels(*given)[0], np.array(list("xyz"))

        data = cohort("abc")
        with pytest.raises(ValueError, match="model has the classes 'x', 'y', 'z'"):
            cross_val_proba(Renaming(n_neighbors=2), data.data, data.target, cv=2)


class TestTheMatrixThatRemembers:
    @pytest.mark.parametrize(
        "change",
        [
            lambda y: y[1:],
            lambda y: y[[2, 0], :],
            lambda y: y[np.array([True, False, True]), ...],
            lambda y: y.take([0], axis=0),
            lambda y: y.astype(bool),
            lambda y: train_test_split(y)[0],
            lambda y: pickle.loads(pickle.dumps(y)),
            copy.copy,
            copy.deepcopy,
        ],
    )
    def test_rows_and_copies_keep_the_names(self, change):
        assert column_names(change(named_candidates(EYE, list("abc")))) == ("a", "b", "c")

    @pytest.mark.parametrize(
        "change",
        [
            lambda y: y[:, ::-1],
            lambda y: y[..., [1, 0, 2]],
            lambda y: y[0],
            lambda y: y.take([1, 0, 2], axis=1),
            lambda y: pickle.loads(pickle.dumps(y.T)),
            lambda y: y @ EYE[::-1],
            lambda y: np.roll(y, 1, axis=1),
            lambda y: np.vstack([y, y[:, ::-1]]),
            np.asarray,
        ],
    )
    def test_whatever_may_move_columns_forgets_them(self, change):
        result = change(named_candidates(EYE, list("abc")))
        assert column_names(result) is None
        assert repr(result) == repr(change(EYE))

    def test_assignment(self):
        y = named_candidates(EYE.copy(), list("abc"))
        y[0, 1] = 1
        assert column_names(y) == ("a", "b", "c")
        y[:, [0, 1]] = y[:, [1, 0]]
        assert column_names(y) is None

    def test_sums_are_plain_and_a_pickle_names_no_private_module(self):
        y = named_candidates(EYE, list("abc"))
        assert (type(y.sum()), type(y.sum(axis=0))) == (np.int64, np.ndarray)
        assert b"skmipl._" not in pickle.dumps(y)

    def test_generators_and_the_binarizer_name_their_columns(self):
        labels = list("cab")
        for y in (
            make_candidates(labels, random_state=0),
            make_single_positive(named_candidates(EYE, list("abc"))),
            make_mipl_bags(n_bags=6, classes=list("abc"), random_state=0).candidates,
            CandidateBinarizer().fit_transform(labels),
        ):
            assert column_names(y) == ("a", "b", "c")

    def test_options_of_make_candidates_are_matched_by_name(self):
        flips = pd.DataFrame(EYE[[1, 2, 0]], list("abc"), list("abc"), dtype=float)
        shuffled = flips.loc[list("bac"), list("cab")]
        y = make_candidates(list("abc"), "conditional", probabilities=shuffled, random_state=0)
        assert y.tolist() == [[1, 1, 0], [0, 1, 1], [1, 0, 1]]


class TestIndices:
    ids = tuple("abcdef")
    X = pd.DataFrame({"x": [0.0, 0, 0, 9, 9, 9]}, list(ids))
    y = pd.Series([0, 0, 0, 1, 1, 1], list(ids))

    @pytest.mark.parametrize(
        "call",
        [
            lambda model, X, y, _: model.fit(X, y),
            lambda model, X, y, _: model.fit(X, pd.get_dummies(y)),
            lambda model, X, y, right: model.fit(X, right, sample_weight=y + 1),
            lambda model, X, y, right: model.fit(X, right, groups=y),
            lambda model, X, y, _: model.score(X, y),
            lambda model, X, y, _: model.disambiguate(X, y),
            lambda model, X, y, _: get_scorer("covering_rate")(model, X, y),
            lambda model, X, y, _: cross_val_proba(model, X, y, cv=3),
            lambda _, X, y, right: list(CandidateKFold(2).split(X, right, y)),
            lambda _, X, y, right: covering_rate(right, y),
            lambda _, X, y, right: intraclass_correlation(right, y),
            *(lambda _, X, y, right, m=m: m(right, pd.get_dummies(y)) for m in METRICS),
            lambda _, X, y, right: CooccurrenceDisplay.from_candidates(right, true_labels=y),
            lambda model, X, y, _: CooccurrenceDisplay.from_estimator(model, X, y),
            lambda model, X, y, _: EmbeddingDisplay.from_estimator(model, X, true_labels=y),
            lambda model, X, y, _: LabelProbabilityDisplay.from_estimator(model, X, y),
            lambda _, X, y, __: LabelWeightsDisplay.from_estimator(quick(PRODENClassifier), X, y),
            lambda model, X, y, _: ReliabilityDisplay.from_estimator(model, X, y),
        ],
    )
    def test_the_same_ids_in_another_order(self, call):
        model = PLKNNClassifier(n_neighbors=2).fit(self.X, self.y)
        with pytest.raises(ValueError, match=r"rows of .* differ: row 0 is .*\.loc\["):
            call(model, self.X, self.y[::-1], self.y)

    def test_labels_from_a_generator_have_no_index(self):
        splits = CandidateKFold(3).split(self.X, (label for label in self.y))
        assert [self.y.iloc[test].tolist() for _, test in splits] == [[0, 1]] * 3

    def test_a_shuffled_table_beside_labels_that_were_not(self):
        with pytest.raises(ValueError, match="row 0 is 5 in one and 0 in the other"):
            PLKNNClassifier().fit(
                self.X.reset_index(drop=True)[::-1], self.y.reset_index(drop=True)
            )

    @pytest.mark.parametrize(
        "relabel",
        [
            lambda y: y[::-1],
            lambda y: pd.get_dummies(y[::-1]),
            lambda y: y[::-1].rename("{}.svs".format),
            lambda y: pd.concat([y.rename("other {}".format), y[::-1]]),
            lambda y: y.reset_index(drop=True),
        ],
    )
    def test_bags_that_know_their_ids_are_paired_by_them(self, relabel):
        bags = Bags(self.X.to_numpy()[:, None], ids=self.ids)
        model = PLKNNClassifier(n_neighbors=2).fit(bags, relabel(self.y))
        assert model.predict(bags).tolist() == self.y.tolist()
        assert model.score(bags, relabel(self.y)) == 1

    def test_ids_that_only_partly_match_or_may_be_positions(self):
        bags, model = Bags(self.X.to_numpy()[:, None], ids=self.ids), PLKNNClassifier(n_neighbors=2)
        with pytest.raises(ValueError, match="row 5 is 'f' in one and 'g'"):
            model.fit(bags, self.y.rename({"f": "g"}))
        numbered, y = Bags(bags, ids=[*"543210"]), self.y.reset_index(drop=True)
        with pytest.raises(ValueError, match=r"y\.loc\[X\.ids\]"):
            model.fit(numbered, y)
        assert model.fit(numbered, y.rename_axis("id")).predict(bags).tolist() == [1, 1, 1, 0, 0, 0]

    @pytest.mark.parametrize("index", [ids, [3, 4, 5, 7, 8, 9]])
    def test_an_index_that_was_reset_says_nothing(self, index):
        assert covering_rate(self.y.set_axis(list(index)), self.y.reset_index(drop=True)) == 1


def test_dummy_columns_are_matched_to_the_classes_in_their_names():
    y = pd.get_dummies(pd.DataFrame({"label": ["cat", "dog"]}))
    proba = pd.DataFrame({"dog": [0.2, 0.8], "cat": [0.8, 0.2]})
    assert candidate_log_loss(y, proba) == pytest.approx(-np.log(0.8))
