"""The contract of the classifiers whose labels are not candidate sets."""

import pickle

import numpy as np
import pytest
import skops.io
import torch
from helpers import brief, small_bags
from numpy.testing import assert_allclose, assert_array_equal
from numpydoc.docscrape import ClassDoc
from sklearn.exceptions import NotFittedError

from skmipl import mil, miml, spmll

BAGS, SETS, TARGET = small_bags()
CLASSES = [getattr(module, name) for module in (mil, miml, spmll) for name in module.__all__]
pytestmark = pytest.mark.parametrize("cls", CLASSES)


def examples(cls, images=False):
    bags = [np.resize(bag, (len(bag), 1, 10, 10)) for bag in BAGS] if images else BAGS
    return bags if cls.__name__ not in spmll.__all__ else np.array([bag[0] for bag in bags])


@pytest.mark.parametrize("images", [False, True])
def test_a_fit_is_repeatable_storable_and_blind_to_companions(cls, images):
    X, state = examples(cls, images), torch.get_rng_state()
    model = brief(cls).fit(X, np.array(["a", "b", "c"])[TARGET])
    expected = model.predict_proba(X)
    assert torch.equal(state, torch.get_rng_state())
    assert_array_equal(brief(cls).fit(X, np.eye(3)[TARGET]).predict_proba(X), expected)
    assert_allclose(model.predict_proba(X[3:4]), expected[3:4], atol=1e-6)
    stored = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=stored)
    assert trusted == [f"{cls.__module__}.{cls.__name__}"]
    for copy in pickle.loads(pickle.dumps(model)), skops.io.loads(stored, trusted):
        assert_array_equal(copy.predict_proba(X), expected)
        assert_array_equal(copy.predict(X), model.predict(X))


def test_weights_and_early_stopping(cls):
    X = examples(cls)
    weighted = brief(cls).fit(X, TARGET, sample_weight=np.arange(12) < 9)
    assert_array_equal(
        weighted.predict_proba(X), brief(cls).fit(X[:9], TARGET[:9]).predict_proba(X)
    )
    stopped = brief(cls, early_stopping=True, class_weight="balanced").fit(X, TARGET)
    assert np.isfinite(stopped.net_.history[:, "valid_loss"]).all()


def test_bad_input_is_named_and_leaves_nothing_fitted(cls):
    X = examples(cls)
    for name in cls().get_params():
        with pytest.raises(ValueError, match=name):
            brief(cls, **{name: 1.5 if name == "checkpoint" else "nonsense"}).fit(X, TARGET)
    model = brief(cls).fit(X, TARGET)
    with pytest.raises(ValueError, match=r"NaN or infinity in \w+ 2"):
        model.fit([x * np.nan if i == 2 else x for i, x in enumerate(X)], TARGET)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_documented_attributes_match_a_fitted_model(cls):
    fitted = vars(brief(cls).fit(examples(cls), TARGET))
    documented = {entry.name for entry in ClassDoc(cls)["Attributes"]} - {"feature_names_in_"}
    assert documented == {name for name in fitted if name[-1] == "_" != name[0]}
