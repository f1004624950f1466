"""Bags that are DataFrames, and scikit-learn's settings that ask for them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import quick, small_bags
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skmipl import BagReducer, Bags, InstanceTransformer, PLKNNClassifier

X, S, _ = small_bags()
BANDS, NAMES = [450, 520, 610, 700], list("abcd")


def frames(columns):
    return [pd.DataFrame(bag, columns=columns) for bag in X]


@pytest.mark.parametrize("columns", [NAMES, BANDS, [0, 1, 2, 3], ["a", 1, "c", 3]])
def test_columns_in_another_order_are_refused_whatever_their_type(columns):
    reducer = BagReducer().fit(frames(columns))
    assert_array_equal(reducer.transform(frames(columns)), reducer.transform(X))
    with pytest.raises(ValueError, match="Select the columns as they were in fit"):
        reducer.transform(Bags(frames(columns[::-1]))[:3])
    assert hasattr(reducer, "feature_names_in_") == (columns == NAMES)


def test_other_numbers_are_refused_unless_they_only_count():
    reducer = BagReducer().fit(frames(BANDS))
    with pytest.raises(ValueError, match="column '800' where"):
        reducer.transform(frames([450, 520, 610, 800]))
    assert_array_equal(reducer.transform(frames(None)), reducer.transform(X))
    assert_array_equal(reducer.fit(X).transform(frames(BANDS[::-1])), reducer.transform(X))


def test_a_table_of_vectors_has_its_numbered_columns_checked():
    table = pd.DataFrame([bag[0] for bag in X], columns=BANDS)
    with pytest.raises(ValueError, match="Select the columns"):
        quick(PLKNNClassifier).fit(table, S).predict(table[BANDS[::-1]])


def test_polars_frames_and_series_are_bags():
    tables = [pl.DataFrame(bag, schema=NAMES, orient="row") for bag in X]
    assert Bags(tables).feature_names.tolist() == NAMES
    model = quick(PLKNNClassifier).fit(tables, S)
    for bags in tables, pl.Series([bag.tolist() for bag in X]):
        assert_array_equal(Bags(bags).pack(), np.concatenate(X))
        assert_allclose(model.predict_proba(bags), model.predict_proba(X))
    with pytest.raises(ValueError, match="Select the columns"):
        model.predict([table.select(NAMES[::-1]) for table in tables])
    with pytest.raises(ValueError, match="2-D table"):
        Bags(tables[0])


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("where", ["pipeline", "inner", "global"])
def test_a_choice_of_output_changes_no_value(library, where):
    scaler = StandardScaler()
    steps = make_pipeline(InstanceTransformer(scaler), BagReducer(), quick(PLKNNClassifier))
    expected = steps.fit(X, S)[:2].transform(X), steps.predict_proba(X)
    if where != "global":
        (steps if where == "pipeline" else scaler).set_output(transform=library)
    with config_context(transform_output=library if where == "global" else "default"):
        assert isinstance(steps.fit(X, S)[0].transform(X), Bags)
        table = steps[:2].transform(X)
        assert_allclose(steps.predict_proba(X), expected[1])
    assert_allclose(np.asarray(table), expected[0])
    assert type(table).__module__.startswith("numpy" if where == "inner" else library)
