"""Reach the classifier inside a pipeline or a search."""

from typing import Any, Literal

from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

# What a class may declare in ``_roles``, for itself and its subclasses.
Role = Literal[
    "network",  # costly and noisy to fit
    "stack",  # blends members on folds of its own
    "out_of_fold",  # its fit leaves oof_proba_
    "votes",  # y holds votes, and its fit leaves likelihood_ and confusions_
    "rehearses",  # its _rehearse gives quick out-of-fold probabilities for other labels
    "multi_label",  # all labels of an example are true
    "wrapper",  # estimator_ does the predicting
]


def unwrap(estimator: Any, X: Any = None) -> tuple[Any, Any]:
    """Return the classifier inside pipelines and searches, and X as it arrives there.

    scikit-learn's wrappers pass on only the methods that they know. This reaches the others, such
    as ``instance_scores``, ``predict_instances`` and ``disambiguate``.

    Parameters
    ----------
    estimator : estimator
        A classifier, pipeline or search, nested in any way. A search stands for its best
        estimator, or before its fit for the one that it was given. ``CrowdClassifier`` and
        ``ConformalClassifier`` stand for theirs too.
    X : sequence of length n_samples, default=None
        Examples, as ``estimator`` takes them. It must then be fitted.

    Returns
    -------
    classifier : estimator
        The last step itself, not a copy.
    X : sequence of length n_samples, or None
        The examples after all earlier steps.

    Examples
    --------
    >>> from sklearn.decomposition import PCA
    >>> from sklearn.pipeline import make_pipeline
    >>> from skmipl import ELIMIPLClassifier, InstanceTransformer
    >>> from skmipl.datasets import make_mipl_bags
    >>> from skmipl.inspection import unwrap
    >>> toy = make_mipl_bags(n_bags=30, random_state=0)
    >>> model = make_pipeline(InstanceTransformer(PCA(3)), ELIMIPLClassifier(max_epochs=2))
    >>> classifier, bags = unwrap(model.fit(toy.data, toy.candidates), toy.data)
    >>> len(classifier.instance_scores(bags))
    30
    """
    *transformers, classifier = steps_of(estimator)
    if X is not None:
        check_is_fitted(classifier)
        for transformer in transformers:
            X = transformer.transform(X)
    return classifier, X


def steps_of(estimator: Any) -> list[Any]:
    """Return the transformers and the final model."""
    inner = _inside(estimator)
    return [estimator] if inner is None else [step for part in inner for step in steps_of(part)]


def has_role(model: Any, role: Role) -> bool:
    """Tell whether the class of this very model declares a role."""
    return any(role in vars(cls).get("_roles", ()) for cls in type(model).__mro__)


def find_role(estimator: Any, role: Role) -> Any:
    """Return the outermost model on the way to the final one that has a role, or None."""
    if has_role(estimator, role):
        return estimator
    inner = _inside(estimator)
    return find_role(inner[-1], role) if inner else None


def _inside(estimator: Any) -> list[Any] | None:
    if isinstance(estimator, Pipeline):
        return [step for _, step in estimator.steps if step not in (None, "passthrough")]
    own = getattr(estimator, "__dict__", {})  # a frozen estimator shows its content's attributes
    if "best_estimator_" in own:
        return [estimator.best_estimator_]
    if "estimator_" in own and has_role(estimator, "wrapper"):
        return [estimator.estimator_]
    # A wrapper that has fitted something of its own is the model.
    if own.get("estimator") is not None and "classes_" not in own and hasattr(estimator, "predict"):
        return [estimator.estimator]
    return None


def fit_keyword(model: Any, name: str) -> str | None:
    """Return the keyword by which ``fit`` passes something to the final model, if it takes it."""
    if isinstance(model, Pipeline):
        step, last = model.steps[-1]
        inner = fit_keyword(last, name)
        routed = get_config()["enable_metadata_routing"]
        return f"{step}__{inner}" if inner and not routed else inner
    if hasattr(model, "cv") and hasattr(model, "refit"):  # a search has its own use for groups
        return name if name == "groups" else fit_keyword(model.estimator, name)
    return name if has_fit_parameter(model, name) else None


def is_multi_label(estimator: Any) -> bool:
    """Tell whether one of our models takes all labels of an example to be true."""
    return has_role(steps_of(estimator)[-1], "multi_label")
