"""Probabilities that remember their folds."""

from dataclasses import asdict
from typing import Any, Self

import numpy as np

from skmipl._core.copies import glimpse
from skmipl._core.folds import Folds


class OutOfFold(np.ndarray):
    """An array of out-of-fold probabilities that remembers how it was made.

    :func:`cross_val_proba` returns one, and ``oof_proba_`` is one. The functions that judge a
    model take its groups and sites from it, and refuse those that its folds did not respect.
    Whatever is computed from it, a slice included, is an ordinary array and vouches for nothing.

    Parameters
    ----------
    proba : array-like of shape (n_samples, n_classes)
        The probabilities. A row that no fold tests may be NaN.
    folds : Folds
        The folds, from :func:`make_folds`.
    models : list of estimator, default=None
        The fitted classifier of each fold. They are not stored with the array.

    Examples
    --------
    >>> from skmipl import KernelRidgeClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> from skmipl.model_selection import cross_val_proba
    >>> bags = make_mipl_bags(n_bags=30, random_state=0)
    >>> proba = cross_val_proba(KernelRidgeClassifier(), bags.data, bags.candidates, cv=3)
    >>> len(proba.models), proba.folds.fold.shape, proba.groups is None
    (3, (30,), True)
    """

    folds: Any = None  # NumPy's copies and views keep the class, and so get these defaults
    models: list[Any] | None = None

    def __new__(cls, proba: Any, folds: Folds, models: list[Any] | None = None) -> Self:
        self = np.asarray(proba, dtype=np.float64).view(cls)
        if self.ndim != 2 or len(self) != len(folds.units):
            raise ValueError(
                f"proba has shape {self.shape}, but the folds are of {len(folds.units)} examples."
            )
        self.folds, self.models = folds, models
        return self

    @property
    def groups(self) -> np.ndarray | None:
        """The number of each example's group, if the folds were given groups."""
        return None if self.folds is None else self.folds.groups

    @property
    def sites(self) -> np.ndarray | None:
        """The site of each example, if given. ``folds.by_site`` says whether they were held out."""
        return None if self.folds is None else self.folds.sites

    def check(self, X: Any = None, groups: Any = None) -> None:
        """Raise a ValueError unless these probabilities speak for such examples.

        Parameters
        ----------
        X : sequence of length n_samples, default=None
            The examples, as they were given to the fit.
        groups : array-like of shape (n_samples,), default=None
            Groups, such as patients, which the folds must have kept whole.
        """
        if self.folds is None:
            return
        if X is not None and glimpse(X) != self.folds.data:
            raise ValueError(
                "The out-of-fold probabilities are those of other examples, or of these in another "
                "order. Pass the X of the fit, or cross-validate again."
            )
        if groups is not None and not self.folds.keeps_whole(groups):
            raise ValueError(
                "The out-of-fold probabilities come from folds that divide these groups, so they "
                "are too good. Fit or cross-validate again, with groups=."
            )

    def _to_plain(self) -> Any:
        """Return only arrays, text and containers, which any format can store."""
        proba = self.view(np.ndarray)
        return proba if self.folds is None else {"out_of_fold": proba} | asdict(self.folds)

    @classmethod
    def _from_plain(cls, stored: Any) -> Any:
        if not (isinstance(stored, dict) and "out_of_fold" in stored):
            return stored
        fields = dict(stored)
        return cls(fields.pop("out_of_fold"), Folds(**fields))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return OutOfFold._from_plain, (self._to_plain(),)

    def __deepcopy__(self, memo: Any) -> Any:
        copy = self.copy()
        return copy if self.folds is None else OutOfFold(copy, self.folds, self.models)

    # Positions are no probabilities, but NumPy would give them this class.
    argmax = property(lambda self: self.view(np.ndarray).argmax)

    def __getitem__(self, key: Any) -> Any:
        return self.view(np.ndarray)[key]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array.view(np.ndarray)[()]
