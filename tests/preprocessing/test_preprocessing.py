import numpy as np
import pandas as pd
import pytest
from helpers import small_bags
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from skmipl import BagReducer, Bags, CandidateBinarizer, InstanceTransformer


def test_instances_are_scaled_together_and_the_input_is_kept():
    bags, scaler = Bags(small_bags()[0]), StandardScaler(copy=False)
    before = bags.pack().copy()
    scaled = InstanceTransformer(scaler).fit_transform(bags)
    assert_allclose(scaled.pack(), (before - before.mean(axis=0)) / before.std(axis=0))
    assert_array_equal(scaled.sizes, bags.sizes)
    assert_array_equal(bags.pack(), before)
    assert not hasattr(scaler, "mean_")


def test_missing_values_can_be_imputed():
    filled = InstanceTransformer(SimpleImputer()).fit_transform([[[1.0], [np.nan]], [[3.0]]])
    assert filled[0].tolist() == [[1], [2]]


@pytest.mark.parametrize(("transformer", "shape"), [(MinMaxScaler(), (1, 2, 2)), (PCA(), (4,))])
def test_images_stay_images_only_if_pixels_stay_pixels(transformer, shape):
    images = np.random.default_rng(0).random((3, 5, 1, 2, 2))
    assert InstanceTransformer(transformer).fit_transform(images).instance_shape == shape


def test_instance_transformer_misuse():
    X = small_bags()[0]
    with pytest.raises(ValueError, match="transformer object"):
        InstanceTransformer(StandardScaler).fit(X)
    with pytest.raises(ValueError, match="X has 2 features"):
        InstanceTransformer(StandardScaler()).fit(X).transform([bag[:, :2] for bag in X])


def test_binarizer_keeps_the_given_order_and_refuses_unknown_labels():
    binarizer = CandidateBinarizer(classes=["z", "a", "m"]).fit([{"a"}])
    assert binarizer.transform([{"a", "z"}, "m"]).tolist() == [[1, 1, 0], [0, 0, 1]]
    assert binarizer.inverse_transform([[1, 1, 0]]) == [("z", "a")]
    with pytest.raises(ValueError, match="label 'x' for example 1"):
        binarizer.transform(["a", "x"])


def test_label_cells_are_split_and_a_blank_one_is_reported():
    binarizer, cells = CandidateBinarizer(separator=";"), ["0", "1", "0; 1;", "FALSE"]
    assert binarizer.fit_transform(cells).tolist() == [[1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 0, 1]]
    assert binarizer.classes_.tolist() == ["0", "1", "FALSE"]
    with pytest.raises(ValueError, match="example 4"):
        binarizer.fit([*cells, ""])


def test_label_cells_can_be_numbers_or_spell_them():
    cells = [0, 1.0, "0;1"]
    for classes in (None, [0, 1]):
        binarizer = CandidateBinarizer(separator=";", classes=classes)
        assert binarizer.fit_transform(cells).tolist() == [[1, 0], [0, 1], [1, 1]]
        assert binarizer.classes_.tolist() == (classes or ["0", "1"])


def test_a_bag_that_the_transformer_refuses_is_named():
    with pytest.raises(ValueError, match="infinity in bag 1"):
        InstanceTransformer(StandardScaler()).fit([[[0.0], [1.0]], [[np.inf]]])


def test_bag_reducer_matches_a_loop_and_does_not_overflow():
    bags = [np.random.default_rng(n).integers(256, size=(n, 2), dtype=np.uint8) for n in (1, 9, 4)]
    assert_allclose(BagReducer().fit_transform(bags), [bag.mean(axis=0) for bag in bags])
    frames = [pd.DataFrame(bag, columns=["a", "b"]) for bag in bags]
    table = BagReducer("maxmin").set_output(transform="pandas").fit_transform(frames)
    assert table.columns.tolist() == ["max_a", "max_b", "min_a", "min_b"]
    assert_array_equal(table, [[*bag.max(axis=0), *bag.min(axis=0)] for bag in bags])
