import ast
import doctest
import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import CLASSIFIERS, PUBLIC_OBJECTS, each_classifier, fitted
from numpydoc.docscrape import NumpyDocString
from sklearn.base import BaseEstimator

import skmipl
from skmipl import base

PACKAGE = Path(skmipl.__file__).parent
MADE_BY_A_FIT = base.AttentionObjective, base.Batch, base.Objective, base.Settings
each_public = pytest.mark.parametrize("public", PUBLIC_OBJECTS, ids=lambda public: public.__name__)


def test_torch_is_not_imported_until_a_neural_estimator_is():
    bags = np.repeat(np.eye(2), 30, axis=0)[:, None] + np.linspace(0, 0.1, 60)[:, None, None]
    model = skmipl.ConformalClassifier(skmipl.AutoMIPLClassifier())
    stored = pickle.dumps((model.fit(bags, np.arange(60) // 30), bags))
    script = (
        "import sys, skmipl; assert 'sklearn' not in sys.modules;"
        "from skmipl import Bags, InstanceTransformer, base, datasets, metrics, model_selection;"
        "from skmipl import Patches, inspection; assert 'matplotlib' not in sys.modules;"
        "from skmipl import AutoMIPLClassifier, ConformalClassifier, KernelRidgeClassifier;"
        "import pickle; model, bags = pickle.load(sys.stdin.buffer); model.predict(bags);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], input=stored, check=True)


def test_estimators_are_at_the_top_level_and_visible_to_type_checkers():
    estimators = {
        public.__name__
        for public in PUBLIC_OBJECTS
        if inspect.isclass(public) and issubclass(public, BaseEstimator)
        if not inspect.isabstract(public)
    }
    assert set(skmipl.__all__) == estimators | {"Bags"}
    tree = ast.parse((PACKAGE / "__init__.py").read_text(encoding="utf-8"))
    imported = {node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}
    for name in skmipl.__all__:
        assert getattr(skmipl, name).__name__ == name
        assert name in imported & set(dir(skmipl))
    assert not hasattr(skmipl, "nonsense")


@each_public
@pytest.mark.untraced
def test_the_docstring_example_runs(public):
    test = doctest.DocTestParser().get_doctest(public.__doc__, {}, public.__name__, None, 0)
    assert test.examples
    assert doctest.DocTestRunner(verbose=False).run(test).failed == 0


def documented(public, section):
    entries = NumpyDocString(inspect.getdoc(public))[section]
    return {name.strip(" *"): entry.type for entry in entries for name in entry.name.split(",")}


@pytest.mark.parametrize("public", [p for p in PUBLIC_OBJECTS if p not in MADE_BY_A_FIT])
def test_documented_parameters_and_defaults_match_the_signature(public):
    signature, entries = inspect.signature(public).parameters, documented(public, "Parameters")
    assert entries.keys() == signature.keys()
    for name, parameter in signature.items():
        if parameter.default is not parameter.empty:
            assert ast.literal_eval(entries[name].partition("default=")[2]) == parameter.default


@each_classifier(among=CLASSIFIERS)
def test_documented_attributes_match_a_fitted_model(cls):
    public = {name for name in vars(fitted(cls)) if re.fullmatch(r"[a-z]\w*_", name)}
    assert documented(cls, "Attributes").keys() - {"feature_names_in_"} == public


@each_classifier("max_epochs")
def test_neural_estimators_share_one_vocabulary(cls):
    vocabulary = """
        encoder embedding_dim max_epochs batch_size lr weight_decay optimizer standardize classes
        class_weight early_stopping validation_fraction callbacks device verbose random_state
    """
    assert cls().get_params().keys() >= set(vocabulary.split())
