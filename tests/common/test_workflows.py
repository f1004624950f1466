"""Every classifier inside scikit-learn's pipelines, searches and persistence."""

import io
import pickle
import pickletools
from functools import cache

import joblib
import numpy as np
import pytest
import skops.io
from helpers import CLASSIFIERS, SINGLE, brief, each_classifier, fitted, object_array, small_bags
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import Callback

from skmipl import Bags, InstanceTransformer
from skmipl.model_selection import CandidateKFold

X, S, TARGET = small_bags(sizes=[1, 9, 2, 5, 3, 7] * 4)


@cache
def pipeline(cls):
    return make_pipeline(InstanceTransformer(StandardScaler()), brief(cls)).fit(X, S)


def spread(model, bags, y):
    return model.score(bags, y) + model.predict_proba(bags).std()


@pytest.mark.untraced
def test_a_search_scores_the_same_for_every_container_and_number_of_jobs():
    def scores(bags, classes, n_jobs=None):
        steps = [("scale", InstanceTransformer(StandardScaler())), ("model", brief(classes[0]))]
        grid = {"model": list(map(brief, classes)), "scale__transformer__with_std": [False]}
        options = {"cv": CandidateKFold(2), "scoring": spread, "refit": False}
        search = GridSearchCV(Pipeline(steps), grid, n_jobs=n_jobs, error_score="raise", **options)
        return search.fit(bags, S).cv_results_["mean_test_score"]

    expected = scores(X, SINGLE)
    assert_array_equal(scores(Bags(X), SINGLE, n_jobs=2), expected)
    assert_array_equal(scores(object_array(X), SINGLE[::6]), expected[::6])


def through_joblib(model):
    joblib.dump(model, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


def through_skops(model):
    stored = skops.io.dumps(model)
    return skops.io.loads(stored, trusted=skops.io.get_untrusted_types(data=stored))


@each_classifier(among=CLASSIFIERS)
def test_stored_pipelines_open_whole(cls):
    model = pipeline(cls)
    expected, once = model.predict_proba(X), through_skops(model)
    for opened in once, through_joblib(once):
        assert_array_equal(opened.predict_proba(X), expected)
        assert_array_equal(opened[-1].label_distributions_, model[-1].label_distributions_)
        assert vars(opened[-1]).keys() == vars(model[-1]).keys()


@each_classifier(among=CLASSIFIERS)
def test_stored_state_is_plain_and_names_only_public_paths(cls):
    stored = pickle.dumps(pipeline(cls), protocol=3)
    modules = {arg.split()[0] for op, arg, _ in pickletools.genops(stored) if op.name == "GLOBAL"}
    assert {name.split(".")[0] for name in modules} <= {"skmipl", "sklearn", "numpy"}
    assert not [name for name in modules if name.startswith("skmipl") and "._" in name]


@each_classifier("embedding_dim")
def test_changing_parameters_after_fit_does_not_change_the_stored_model(cls):
    model = fitted(cls)
    expected = model.predict_proba(X)
    model.set_params(embedding_dim=3, encoder="linear", standardize=False)
    assert_array_equal(through_joblib(model).predict_proba(X), expected)


@each_classifier()
def test_a_newer_format_is_refused(cls):
    state = fitted(cls).__getstate__() | {"_format_version": 99}
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        cls.__new__(cls).__setstate__(state)


@each_classifier("early_stopping")
def test_early_stopping_needs_only_candidates_and_keeps_groups_whole(cls):
    class HeldOut(Callback):
        def on_epoch_begin(self, net, dataset_valid, **kwargs):
            self.patients = [round(bag[0, 3] / 100) for bag in dataset_valid.bags]

    patients = np.arange(12) // 2
    bags = [
        np.add(bag, [0, 0, 0, 100 * patient]) for bag, patient in zip(X, patients, strict=False)
    ]
    model = brief(cls, early_stopping=True, validation_fraction=0.3, callbacks=[HeldOut()])
    model.fit(bags, S[:12], groups=patients)
    held_out = dict(model.net_.callbacks_)["HeldOut"].patients
    assert set(np.unique(held_out, return_counts=True)[1]) == {2}
    assert np.isfinite(model.net_.history[:, "valid_loss"]).all()
    assert model.label_distributions_.shape == (12, 3)
