"""Choose and run the common checks."""

from collections.abc import Callable
from textwrap import shorten
from typing import Any

from skmipl._core.examples import BAGS
from skmipl.base import BaseCandidateClassifier, BaseMultiLabelClassifier
from skmipl.testing._checks import CHECKS


def common_checks(estimator: Any) -> list[Callable[[Any], None]]:
    """Return the checks that apply to a classifier, such as for ``pytest.mark.parametrize``.

    scikit-learn's own checks skip an estimator that takes no 2-D table. These restate its
    contract for ragged bags and candidate sets. They do not measure accuracy.

    Parameters
    ----------
    estimator : BaseCandidateClassifier or BaseMultiLabelClassifier
        A classifier that takes bags of vectors.

    Returns
    -------
    list of callable
        Each takes the estimator, fits seeded copies of it on a dozen bags, and raises if one
        breaks the contract.

    Examples
    --------
    >>> from skmipl import PLKNNClassifier
    >>> from skmipl.testing import common_checks
    >>> for check in common_checks(PLKNNClassifier()):
    ...     check(PLKNNClassifier())
    """
    of_bags = isinstance(estimator, BaseMultiLabelClassifier) and estimator._examples is BAGS
    if not (of_bags or isinstance(estimator, BaseCandidateClassifier)):
        raise TypeError(
            f"Expected an object of a BaseCandidateClassifier class, or a classifier of bags with "
            f"several labels; got {estimator!r}."
        )
    if "classes" not in estimator.get_params():
        raise TypeError(
            f"{type(estimator).__name__} has no parameter 'classes'. Declare it with @parameters, "
            "which keeps the inherited ones."
        )
    return [
        check for check, needed in CHECKS.items() if needed is None or hasattr(estimator, needed)
    ]


def check_classifier(estimator: Any) -> None:
    """Run all of :func:`common_checks`, and report every failure at once.

    Parameters
    ----------
    estimator : BaseCandidateClassifier or BaseMultiLabelClassifier
        A classifier that takes bags of vectors. It is fitted about twenty times, so give it few
        epochs.

    Raises
    ------
    AssertionError
        If any check fails. The message names each, and the first is its cause.

    Examples
    --------
    >>> from skmipl import ELIMIPLClassifier
    >>> from skmipl.testing import check_classifier
    >>> check_classifier(ELIMIPLClassifier(max_epochs=2))
    """
    checks, failures = common_checks(estimator), {}
    for check in checks:
        try:
            check(estimator)
        except Exception as error:
            failures[check.__name__] = error
    if failures:
        lines = [f"\n- {name}: {shorten(repr(error), 200)}" for name, error in failures.items()]
        raise AssertionError(
            f"{type(estimator).__name__} failed {len(failures)} of {len(checks)} checks:"
            + "".join(lines)
        ) from next(iter(failures.values()))
