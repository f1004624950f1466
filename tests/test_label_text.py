"""What should not become a class or a group is merged, if that is certain, or else named."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.base import clone

from skmipl import CandidateBinarizer, PLKNNClassifier
from skmipl.datasets import make_mipl_bags
from skmipl.metrics import covering_rate
from skmipl.model_selection import CandidateKFold
from skmipl.preprocessing import aggregate_annotations

SAME = ["grade\u00a0é", "grade  é", "grade e\u0301", "\ufeffgrade é", " grade é\u200b"]
DOUBTFUL = [
    (["Tumor", "tumor", "normal"], "'Tumor' and 'tumor' look alike"),
    (["high-grade", "high grade", "benign"], "look alike"),
    (["\uff21", "A", "B"], "look alike"),
    (["007", "7", "8"], "'007' and '7' look alike"),
    (["a", "b", "#VALUE!"], "'#VALUE!'"),
    (["a", "b", "[Not Available]"], "placeholder"),
    (["1", "2", "-99"], "'-99': it may mark a missing answer"),
    ([f"{n}.37" for n in range(7)], "continuous"),
    (["a;b", "a", "b"], "'a;b': it may list"),
    (["['a'", "'b']", "c"], "may list"),
]


def fit(labels, **params):
    X = np.arange(len(labels), dtype=float)[:, None]
    return PLKNNClassifier(n_neighbors=1, **params).fit(X, labels).classes_.tolist()


def binarize(labels, **params):
    return CandidateBinarizer(**params).fit(labels).classes_.tolist()


def aggregate(labels, **params):
    return sorted(aggregate_annotations([labels], **params)[0])


each_way_in = pytest.mark.parametrize("read", [fit, binarize, aggregate])


@each_way_in
@pytest.mark.parametrize("spelling", SAME)
def test_spacing_and_unicode_forms_do_not_make_a_class(read, spelling):
    assert read([spelling, "grade é", "benign"]) == ["benign", "grade é"]
    assert read([spelling, "benign"], classes=["benign", "grade é"]) == ["benign", "grade é"]


def test_a_label_with_one_spelling_keeps_it():
    assert fit(["high\u00a0grade", "low "]) == ["high\u00a0grade", "low "]
    assert covering_rate(["high\u00a0grade", "low "], ["high grade", "low"]) == 1


@each_way_in
@pytest.mark.parametrize(("labels", "message"), DOUBTFUL)
def test_doubtful_classes_are_named_unless_they_are_declared(read, labels, message):
    with pytest.warns(UserWarning, match=message):
        read(labels)
    assert read(labels, classes=sorted(labels)) == sorted(labels)


@each_way_in
@pytest.mark.parametrize(
    "labels", [["-", "+", "++"], ["CD4", "CD4-"], [-3, -2, 0], ["0.5", "1"], ["none", "x"]]
)
def test_ordinary_classes_draw_no_warning(read, labels):
    assert read(labels) == sorted(labels)


def test_minus_one_may_be_a_class_but_is_no_vote():
    assert fit([-1, 0, 1]) == [-1, 0, 1]
    assert fit([-1, 1]) == [-1, 1]
    assert aggregate([-1, 0, 1]) == [0, 1]
    with pytest.warns(UserWarning, match="label '-1'"):
        fit([0, 1, 2, -1])


@each_way_in
def test_real_numbers_are_refused(read):
    with pytest.raises(ValueError, match=r"continuous\. y has 0\.37|fraction for example 0"):
        read([0.37, 1.52])


def test_a_near_miss_is_named_beside_the_class():
    with pytest.raises(ValueError, match="'Tumor' may be a spelling of 'tumor'"):
        fit(["Tumor", "normal"], classes=["normal", "tumor"])
    with pytest.warns(UserWarning, match="'tumor' and 'Tumor' look alike"):
        assert covering_rate(["tumor", "normal"], ["Tumor", "normal"]) == 0.5


def test_placeholders():
    marks = {"NA", "n/a", "NaN", "null", "?", "-", "\u2014", "'--", "#DIV/0!", "####", "Err:502"}
    labels = [*marks, "Na", "-1", "#1", "[0, 5]"]
    assert aggregate(labels, classes=labels[-4:]) == sorted(labels[-4:])
    with pytest.raises(ValueError, match="label 'Na', outside"):
        aggregate(labels, classes=labels[-3:])


class TestPrintedLists:
    @pytest.mark.parametrize(
        "show",
        [
            list,
            tuple,
            frozenset,
            json.dumps,
            np.array,
            lambda labels: repr(np.array(labels)),
            lambda labels: list(np.array(labels)),
        ],
    )
    def test_every_way_of_printing(self, show):
        sets = [["a, b", "it's"], ["é"]]
        cells = [str(show(labels)) for labels in sets]
        binarizer = CandidateBinarizer(separator=",")
        assert binarizer.inverse_transform(binarizer.fit_transform(cells)) == [*map(tuple, sets)]
        assert aggregate_annotations([[cell] for cell in cells]) == [*map(set, sets)]

    @pytest.mark.parametrize(
        ("text", "items"),
        [
            ("[1. 2.]", ["1", "2"]),
            ("tensor([3, 4])", ["3", "4"]),
            ("set()", []),
            (r"['a\x']", [r"a\x"]),
            ("(1)", None),
            ("[0, 5)", None),
            ("grade (2, 3)", None),
        ],
    )
    def test_what_is_a_list(self, text, items):
        expected = [text] if items is None else items
        read = CandidateBinarizer(separator=";", classes=[*expected, "z"]).fit(["z"])
        if expected:
            assert read.inverse_transform(read.transform([text])) == [tuple(expected)]
        else:
            with pytest.raises(ValueError, match="empty candidate set"):
                read.transform([text, "z"])

    def test_fit_does_not_split_text_but_says_so(self):
        with pytest.warns(UserWarning, match="(?s)read as one class.*CandidateBinarizer"):
            assert fit(["['a', 'b']", "['c']"]) == ["['a', 'b']", "['c']"]

    def test_declared_intervals_are_not_lists(self):
        bins = ["[0, 5]", "[6, 9]"]
        assert binarize(bins, classes=bins, separator=";") == aggregate(bins, classes=bins) == bins


class TestVotes:
    @pytest.mark.parametrize("mark", ["NA", "?", -1, "-1"])
    def test_a_mark_outside_the_classes_is_no_answer(self, mark):
        sheet = [["1", 1, mark], [mark, 2, "2"]]
        assert aggregate_annotations(sheet, classes=[1, 2]) == [{1}, {2}]

    def test_without_classes_a_placeholder_is_dropped_with_a_warning(self):
        with pytest.warns(UserWarning, match="placeholder 'NA', read as no answer"):
            assert aggregate_annotations([["a", "NA"], ["NA", "b"]]) == [{"a"}, {"b"}]

    def test_a_long_table(self):
        rows = [(f"t{t}", f"w{w}", "ab"[t % 2]) for t in range(4) for w in range(3)]
        table = pd.DataFrame(rows, columns=["task", "worker", "label"])
        assert aggregate_annotations(table) == [{"a"}, {"b"}] * 2
        wide = table.pivot(index="task", columns="worker", values="label")
        assert aggregate_annotations(wide) == [{"a"}, {"b"}] * 2

    @pytest.mark.parametrize("n_tasks", [3, 20])
    def test_a_long_table_of_numbers(self, n_tasks):
        with pytest.raises(ValueError, match="needs the columns task, worker and label"):
            aggregate_annotations([(t, w, t % 3) for t in range(n_tasks) for w in range(3)])

    def test_annotators_who_disagree_are_no_long_table(self):
        sheet = [[n % 4, (n + 1) % 4, (n + 2) % 4] for n in range(12)]
        assert aggregate_annotations(sheet) == [*map(set, sheet)]

    def test_polars(self):
        sheet = pl.DataFrame({"u": [1, None], "v": [[1, 2], [3]]})
        assert aggregate_annotations(sheet, "union") == [{1, 2}, {3}]
        sheet = pl.DataFrame({"u": [{"a": 1.0, "b": None}, {"a": None, "b": 0.5}]})
        assert aggregate_annotations(sheet) == [{"a"}, {"b"}]


class TestGroups:
    @pytest.mark.parametrize(
        "groups",
        [
            list(torch.tensor([7, 3, 7])),
            torch.tensor([7, 3, 7]),
            [7, "3", "7"],
            [7.0, 3, 7],
            ["007", 3, 7],
            ["P01", "P02", "p-01"],
            ["P 1", "P 2", "P\u00a01 "],
            pl.Series(["p", "q", "p"], dtype=pl.Categorical),
            pd.to_datetime(["2020-01-02", "2020-01-01", "2020-01-02"]),
        ],
    )
    def test_equal_ids_are_one_group(self, groups):
        splits = CandidateKFold(2).split(np.zeros((3, 1)), [0, 1, 1], groups)
        assert sorted(test.tolist() for _, test in splits) == [[0, 2], [1]]

    @pytest.mark.parametrize(
        ("groups", "message"),
        [
            (["a", "--"], "'--', read as a group"),
            ([1.5, 2], "real number 1.5"),
        ],
    )
    def test_doubtful_ids_stay_apart_with_a_warning(self, groups, message):
        with pytest.warns(UserWarning, match=message):
            assert len(list(CandidateKFold(2).split(np.zeros((2, 1)), [0, 1], groups))) == 2

    @pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT])
    def test_a_missing_id(self, missing):
        with pytest.raises(ValueError, match="no value for example 1"):
            list(CandidateKFold(2).split(np.zeros((2, 1)), [0, 1], ["a", missing]))


class TestOtherContainers:
    @pytest.mark.parametrize(
        "y",
        [
            pl.Series([["a", "b"], ["c"]]),
            pl.DataFrame({"label": [["a", "b"], ["c"]]}),
            pl.DataFrame({"a": [True, False], "b": [1, 0], "c": [0.0, 1.0]}),
            pl.Series(["a; b", "c"]),
            pl.DataFrame({"label": ["a; b", "c"]}),
        ],
    )
    def test_polars(self, y):
        binarizer = CandidateBinarizer(separator=";")
        assert binarizer.fit_transform(y).tolist() == [[1, 1, 0], [0, 0, 1]]
        assert binarizer.classes_.tolist() == ["a", "b", "c"]

    def test_a_null_of_polars_is_a_missing_label(self):
        with pytest.raises(ValueError, match=r"blank.* example 1"):
            fit(pl.Series(["a", None, "b"]))

    def test_lists_of_tensors(self):
        assert fit(list(torch.tensor([5, 3, 5]))) == [3, 5]
        assert fit(list(torch.tensor([[1, 1, 0], [0, 0, 1]]))) == [0, 1, 2]

    @pytest.mark.parametrize(("output", "names"), [("pandas", [3, 5]), ("polars", ["3", "5"])])
    def test_the_binarizer_gives_a_table_on_request(self, output, names):
        binarizer = clone(CandidateBinarizer().set_output(transform=output).set_output())
        table = binarizer.fit_transform(pd.Series([{5}, {3, 5}], index=["p", "q"]))
        assert list(table.columns) == names
        assert output == "polars" or list(table.index) == ["p", "q"]
        assert binarizer.inverse_transform(table[names[::-1]]) == [(5,), (3, 5)]


def test_instances_of_another_spelling_are_no_background():
    X, y = np.c_[[1.0, 1, 2, 0]], ["a b", "a\u00a0b", "c", "other"]
    bags = make_mipl_bags(X, y, classes=["a b", "c"], n_bags=4, r=0, replace=True, random_state=0)
    for bag, positive in zip(bags.data, bags.positive, strict=True):
        assert not bag[~positive].any()


def test_messages_stay_short():
    with pytest.raises(ValueError, match="outside the classes") as caught:
        fit(["x" * 5000, "y"], classes=[f"{n}{'z' * 300}" for n in range(500)])
    assert len(str(caught.value)) < 2000


def test_an_annotator_whose_numbers_were_saved_as_text_with_a_point_still_agrees():
    sheet = [[1, "1.0"], [2, "?"], [2, "2.0"]]
    assert aggregate_annotations(sheet, classes=[1, 2]) == [{1}, {2}, {2}]
