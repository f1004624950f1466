"""predict_instances is one method, whatever the labels of the bags mean."""

import inspect

import numpy as np
import pytest
from helpers import ALL_CLASSIFIERS, quick

from skmipl import AttentionMILClassifier

X, LEVELS = np.random.default_rng(0).normal(size=(12, 9, 4)), np.arange(12) % 3


def test_it_has_one_signature():
    methods = [getattr(cls, "predict_instances", None) for cls in ALL_CLASSIFIERS]
    signatures = [inspect.signature(method) for method in methods if method]
    assert len(signatures) >= 6
    assert len(set(signatures)) == 1


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_known_label_limits_the_instances_of_its_bag(n_classes):
    y = LEVELS % n_classes
    model = quick(AttentionMILClassifier).fit(X, y)
    free, told = (np.array(model.predict_instances(X, given)) for given in (None, y))
    assert free.dtype == y.dtype
    # Of two classes the lower is background, which a positive bag may hold too.
    assert (told == (np.minimum(free, y[:, None]) if n_classes == 2 else y[:, None])).all()
    assert (np.array(model.predict_instances(X, min_proba=1, background=-1)) == -1).all()
