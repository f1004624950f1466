import numpy as np
import pandas as pd
import pytest
from helpers import object_array
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from skmipl._labels.parsing import parse_labels

MATRIX = [[1, 1, 0], [0, 0, 1]]


def parsed(*args, **kwargs):
    candidates, classes = parse_labels(*args, **kwargs)
    return candidates.astype(int).tolist(), classes.tolist()


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (MATRIX, [0, 1, 2]),
        (np.array(MATRIX, dtype=bool), [0, 1, 2]),
        (np.array(MATRIX, dtype=float), [0, 1, 2]),
        (np.array(MATRIX, dtype=object), [0, 1, 2]),
        (list(np.array(MATRIX)), [0, 1, 2]),
        (sparse.coo_matrix(MATRIX), [0, 1, 2]),
        (pd.DataFrame(MATRIX), [0, 1, 2]),
        (pd.DataFrame(MATRIX, columns=["z", "a", "m"]), ["z", "a", "m"]),
        ([{"b", "a"}, {"c"}], ["a", "b", "c"]),
        ([("b", "a"), "cow"], ["a", "b", "cow"]),
        ([[0, 1], [2]], [0, 1, 2]),
        (object_array([np.array([10, 9]), np.array([11])]), [9, 10, 11]),
        (pd.Series([{0, 1}, {2}], index=[1, 0]), [0, 1, 2]),
    ],
)
def test_forms_of_candidate_sets(y, classes):
    assert parsed(y) == (MATRIX, classes)


@pytest.mark.parametrize("labels", [[1, 0], [True, False], ["FALSE", "0"], [2.0, -1.0]])
def test_exact_labels_keep_their_type_and_zero_and_false_are_classes(labels):
    for y in (labels, pd.Series(labels, dtype="category"), np.c_[labels], pd.DataFrame(labels)):
        candidates, classes = parsed(y)
        assert (candidates, classes) == ([[0, 1], [1, 0]], labels[::-1])
        assert type(classes[0]) is type(labels[0])


def test_equally_long_lists_are_label_sets_unless_they_can_be_a_matrix():
    assert parsed([[0, 1], [1, 2]]) == ([[1, 1, 0], [0, 1, 1]], [0, 1, 2])
    assert parsed([[0, 1], [1, 0]]) == ([[0, 1], [1, 0]], [0, 1])
    assert parsed([[0, 1], [1, 0]], [0, 1, 2])[0] == [[1, 1, 0], [1, 1, 0]]


def test_classes_names_columns_or_fixes_the_label_space():
    assert parsed(MATRIX, ["z", "a", "m"]) == (MATRIX, ["z", "a", "m"])
    assert parsed(["a", "z"], ["z", "m", "a"])[0] == [[0, 0, 1], [1, 0, 0]]
    assert parsed(pd.DataFrame(MATRIX, columns=list("abc")), list("cab"))[0] == [
        [0, 1, 1],
        [1, 0, 0],
    ]
    assert parsed(pd.DataFrame(MATRIX), [2, 0, 1])[0] == [[0, 1, 1], [1, 0, 0]]


def test_unknown_labels_are_skipped_with_a_warning_unless_all_are_unknown():
    with pytest.warns(UserWarning, match="label 2 .*classes="):
        assert parsed([{0, 2}, {2}], [0, 1], skip_unknown=True)[0] == [[1, 0], [0, 0]]
    with pytest.raises(ValueError, match="outside the classes"):
        parsed([7, 8], [0, 1], skip_unknown=True)


@pytest.mark.parametrize(
    ("y", "classes", "message"),
    [
        (None, None, "y is None"),
        ("abc", None, "got str"),
        ({0: "a"}, None, "got dict"),
        ([{"a": 0.5}], None, "mapping"),
        (np.ones((2, 2, 2)), None, "shape"),
        ([{1}, set()], None, "empty candidate set for example 1"),
        ([set(), set()], None, "empty candidate set for examples 0, 1"),
        (["a", " ", None, np.nan, pd.NA], None, "blank.* examples 1, 2, 3, 4"),
        ([0.5, 1.0], None, "continuous"),
        ([1, "1"], None, "mixes strings and numbers"),
        (np.array([[1, -1], [1, 1]]), None, "-1 for example 0"),
        (np.array([[0, 2], [1, 2]]), None, r"set\(row\)"),
        (np.array(MATRIX).astype(str), None, "repeats a label"),
        ([[2, 1, 0], [0, 0, 1]], None, "repeats a label within example 1"),
        ([[1, 0], [0, 0, 1]], None, "equally long rows"),
        ([[1, 1, -1], [-1, -1, 1]], None, "repeats a label"),
        ([], None, "no examples"),
        ([b"a"], None, "strings or whole numbers"),
        (pd.DataFrame({"a": [1], "b": ["x"]}), None, "only 0 and 1"),
        (MATRIX, [None, 1, 2], "strings or numbers"),
        (MATRIX, ["a", "b"], "3 columns, but there are 2 classes"),
        (MATRIX, ["a", "b", "a"], "repeats the label 'a'"),
        (MATRIX, {"a", "b", "c"}, "ordered"),
        (["a", "x"], ["a", "b"], "label 'x' for example 1"),
        (pd.DataFrame(MATRIX, columns=list("abx")), list("abc"), "label 'x'"),
    ],
)
def test_bad_labels(y, classes, message):
    with pytest.raises(ValueError, match=message):
        parse_labels(y, classes)


@given(st.lists(st.sets(st.integers(-3, 12), min_size=1), min_size=1))
def test_label_sets_survive_the_round_trip(sets):
    candidates, classes = parse_labels(sets)
    assert [set(classes[row]) for row in candidates] == sets
