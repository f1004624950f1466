"""scikit-learn's own checks. Bag estimators meet them through an adapter for 2-D input."""

from contextlib import suppress
from unittest import SkipTest

import pytest
from helpers import SINGLE, each_classifier, seeded
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks, get_tags
from sklearn.utils.validation import check_array, check_is_fitted

from skmipl import BagReducer, CandidateBinarizer, InstanceTransformer, mil

_WEIGHTS_AS_REPEATS = [
    f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")
]

# The parameter that marks the exempt estimators, the checks, and the reason.
EXEMPTIONS = [
    ("batch_size", _WEIGHTS_AS_REPEATS, "repeating a row changes the mini-batches and the scaling"),
    ("n_neighbors", _WEIGHTS_AS_REPEATS, "repeating a row changes who the neighbours are"),
    ("n_components", _WEIGHTS_AS_REPEATS, "a repeated row predicts its own copy"),
]
NEEDS_ACCURACY = {
    "check_class_weight_classifiers",
    "check_classifiers_classes",
    "check_classifiers_train",
}


class RowsAsBags:
    """Reads each row of a table as a bag of one instance."""

    def _read_examples(self, X, reset=False):
        if not reset:
            check_is_fitted(self)
        return super()._read_examples(check_array(X)[:, None], reset)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        return tags


def on_tables(cls):
    if get_tags(cls()).input_tags.two_d_array:
        return cls
    # Registered in this module, so that the pickling check can find it.
    name = f"{cls.__name__}OnRows"
    globals()[name] = type(name, (RowsAsBags, cls), {"__module__": __name__})
    return globals()[name]


def is_wanted(estimator, check):
    """Train once on read-only floats, since other checks vary the type and the flags."""
    name = check.func.__name__
    if name == "check_classifiers_train":
        return check.keywords.get("X_dtype") == "float32"
    return not any(hasattr(estimator, mark) and name in checks for mark, checks, _ in EXEMPTIONS)


@each_classifier(among=[*SINGLE, *(getattr(mil, name) for name in mil.__all__)])
@pytest.mark.untraced
@pytest.mark.filterwarnings("ignore:No training example has the class", "ignore:.*learnt nothing")
def test_scikit_learns_checks(cls):
    def having(**wanted):
        return {name: value for name, value in wanted.items() if hasattr(cls, name)}

    able = having(max_epochs=7, batch_size=100, lr=0.05, embedding_dim=16, max_iter=2, n_draws=4)
    able = seeded(on_tables(cls), **able | having(n_inducing=60))
    briefest = clone(able).set_params(**having(max_epochs=1, max_iter=1, n_inducing=20, n_draws=2))
    checks = [check for _, check in estimator_checks.estimator_checks_generator(able)]
    assert len(checks) > 50
    for check in checks:
        if is_wanted(able, check):
            with suppress(SkipTest):  # that of the array API
                check(able if check.func.__name__ in NEEDS_ACCURACY else briefest)


@pytest.mark.parametrize(
    "estimator", [BagReducer(), CandidateBinarizer(), InstanceTransformer(StandardScaler())]
)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_estimator_repr,
    ],
)
def test_transformers_pass_the_checks_that_need_no_table(estimator, check):
    check(type(estimator).__name__, estimator)
