import io

import numpy as np
import pandas as pd
import pytest

from skmipl.preprocessing import aggregate_annotations

CONFIDENCES = np.array(
    [
        [[0.6, 0.4, 0, 0], [0.3, 0.7, 0, 0], [0, 0, 0.9, 0.1]],  # two shared labels
        [[0.2, 0.8, 0, 0], [1, 0, 0, 0], [0, 0, 0.9, 0.1]],  # one: the likeliest join it
        [[0.5, 0.5, 0, 0], [np.nan] * 4, [0, 0, 0, 10]],  # a tie, a blank and another scale
    ]
)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["ab", "abc", "abd"]),
        ({"rule": "union"}, ["abcd", "abcd", "abd"]),
        ({"rule": "threshold", "threshold": 0.3}, ["abc", "ac", "d"]),
        ({"rule": "threshold", "threshold": 0.9}, ["b", "a", "d"]),
    ],
)
def test_rules_on_a_worked_case(options, expected):
    expected = list(map(set, expected))
    assert aggregate_annotations(CONFIDENCES, classes=list("abcd"), **options) == expected
    dicts = [[dict(zip("abcd", c, strict=True)) for c in row] for row in np.nan_to_num(CONFIDENCES)]
    assert aggregate_annotations(dicts, **options) == expected


def test_a_sheet_with_blanks_and_joined_labels():
    sheet = pd.read_csv(io.StringIO("u,v,w\na; b,b ;a,c\n,c, \n"))
    assert aggregate_annotations(sheet, separator=";") == [{"a", "b"}, {"c"}]
    numbers = pd.read_csv(io.StringIO("u,v\n0,1\n2,\n"), dtype=float)
    assert repr(aggregate_annotations(numbers)) == "[{0, 1}, {2}]"


def test_numbers_series_and_stray_columns():
    sheet = pd.read_csv(io.StringIO("u,v\n1;2,1\n2,3\n"))
    assert aggregate_annotations(sheet, "union", separator=";") == [{1, 2}, {2, 3}]
    assert aggregate_annotations([[pd.Series({"a": 0.8, "b": 0.2})]]) == [{"a"}]
    with pytest.raises(ValueError, match="columns 0, 1 of votes may hold ids"):
        aggregate_annotations([[f"{n}.png", "a"] for n in range(10)])
    with pytest.warns(UserWarning, match="pass the separator="):
        aggregate_annotations([["a;b", "a", "b"]])


@pytest.mark.parametrize(
    ("annotations", "options", "message"),
    [
        ([["a"], [None]], {}, "No annotator gave a label for example 1"),
        ([[{"a": 0}], ["a"]], {}, "No annotator gave a label for example 0"),
        ([[{"a": -1}]], {}, "Example 0 has the confidence -1"),
        (-CONFIDENCES, {}, "negative"),
        (CONFIDENCES, {"classes": ["a"]}, "for 1 classes"),
        ([["a"], ["z"]], {"classes": ["a", "b"]}, "label 'z', outside.*for example 1"),
        ([["a", n % 2] for n in range(6)], {}, "may hold ids or notes"),
        ([[[70, 30]]], {}, "NumPy array"),
        ([[[0, 0, 1], None]], {}, "NumPy array"),
        (["a", "b"], {}, "a column per annotator"),
        ([["a"]], {"rule": "Union"}, "Did you mean 'union'"),
    ],
)
def test_bad_annotations_are_explained(annotations, options, message):
    with pytest.raises(ValueError, match=message):
        aggregate_annotations(annotations, **options)
