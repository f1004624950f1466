import numpy as np
import pytest

from skmipl.metrics import intraclass_correlation, normalized_coverage, one_error


def test_the_table_of_shrout_and_fleiss():
    table = np.array(
        [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    )
    assert intraclass_correlation(table[:, 0], table[:, 1:]) == pytest.approx(0.7148, abs=1e-4)


def test_offsets_and_constant_raters():
    assert intraclass_correlation([0, 1, 3], [5, 6, 8]) == pytest.approx(1)
    assert intraclass_correlation([0, 1, 3], [2, 2, 2]) == 0
    with pytest.warns(UserWarning, match="undefined"):
        assert np.isnan(intraclass_correlation([1, 1], [2, 2]))


def test_ties_count_against_the_model_and_unlabelled_rows_are_left_out():
    truth, scores = np.array([[1, 0, 0], [0, 1, 1], [0, 0, 0]]), [[1, 1, 0], [2, 3, 1], [1, 2, 3]]
    assert one_error(truth, scores) == 0.5
    assert one_error(truth, scores, sample_weight=[3, 1, 9]) == 0.75
    assert normalized_coverage(truth, scores) == pytest.approx((1 + 2) / 2 / 3)
    with pytest.raises(ValueError, match="2 columns for 3 classes"):
        one_error(truth, np.ones((3, 2)))


def test_an_unknown_label_is_a_miss():
    with pytest.warns(UserWarning, match="never predicted"):
        assert one_error([{"a"}, {"q"}], [[1, 0], [1, 0]], classes=["a", "b"]) == 0.5
