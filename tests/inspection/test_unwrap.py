import pytest
from helpers import quick, small_bags
from numpy.testing import assert_array_equal
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skmipl import InstanceTransformer, MIPLClassifier
from skmipl.inspection import unwrap
from skmipl.model_selection import CandidateKFold

X, S, _ = small_bags()


def test_any_method_can_be_called_through_nested_wrappers():
    given = quick(MIPLClassifier, init="uniform")
    inner = GridSearchCV(make_pipeline("passthrough", given), {}, cv=CandidateKFold(2))
    model = make_pipeline(InstanceTransformer(PCA(2)), inner)
    assert unwrap(model) == (given, None)
    with pytest.raises(NotFittedError):
        unwrap(model, X)
    model.fit(X, S)
    for wrapped in model, FrozenEstimator(model):
        classifier, bags = unwrap(wrapped, X)
        assert classifier is inner.best_estimator_[-1]
        assert_array_equal(classifier.predict_proba(bags), model.predict_proba(X))
        assert list(map(len, classifier.predict_instances(bags))) == list(map(len, X))
