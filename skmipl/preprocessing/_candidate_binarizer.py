"""From label sets to a candidate matrix and back."""

from importlib import import_module
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skmipl._core.estimator import Estimator, fitting
from skmipl._labels.matrix import labelled_candidates
from skmipl._labels.parsing import check_classes, discover_labels, parse_labels, plain
from skmipl._labels.text import split_as_spelt
from skmipl._utils.declaration import parameters
from skmipl._utils.rules import NONE, TEXT, one_of


@parameters
class CandidateBinarizer(Estimator):
    """Convert label sets to a 0/1 candidate matrix.

    Estimators take label sets directly. Convert them before cross-validation all the same:
    every fold then has the same classes, and scikit-learn's helpers accept the matrix.

    Parameters
    ----------
    classes : array-like of shape (n_classes,), default=None
        The label space, in the order of the columns. By default, the sorted labels seen.
    separator : str, default=None
        Splits text such as ``"a; b"`` into labels, dropping the spaces around them. Printed
        lists such as ``"['a', 'b']"`` are then read too. The labels stay text, unless they spell
        one of ``classes``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class of each column.

    Examples
    --------
    >>> from skmipl import CandidateBinarizer
    >>> binarizer = CandidateBinarizer()
    >>> binarizer.fit_transform([{"cat", "dog"}, {"fox"}])
    array([[1, 1, 0],
           [0, 0, 1]])
    >>> binarizer.inverse_transform([[0, 1, 1]])
    [('dog', 'fox')]
    """

    classes: Any = None
    separator: str | None = None

    _rules: ClassVar = {"separator": TEXT | NONE}

    def fit(self, y: Any) -> Self:
        """Learn the classes.

        Parameters
        ----------
        y : sequence of length n_samples
            Label sets, exact labels, or a 0/1 candidate matrix.

        Returns
        -------
        self
            The fitted binarizer.
        """
        with fitting(self):
            _, self.classes_ = discover_labels(self._split_text(y), self.classes)
        return self

    def transform(self, y: Any) -> np.ndarray:
        """Return the candidate matrix.

        Parameters
        ----------
        y : sequence of length n_samples
            Label sets, exact labels, or a 0/1 candidate matrix. An unknown label is an error.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            1 for a candidate and 0 otherwise.
        """
        check_is_fitted(self)
        candidates = parse_labels(self._split_text(y), self.classes_)[0].astype(np.int64)
        output = getattr(self, "_sklearn_output_config", {}).get("transform", "default")
        if output == "default":
            return labelled_candidates(candidates, self.classes_)
        frame = import_module(output).DataFrame
        if output == "polars":
            return frame(candidates, schema=list(map(str, self.classes_.tolist())), orient="row")
        return frame(candidates, y.index if hasattr(y, "iloc") else None, self.classes_.tolist())

    def fit_transform(self, y: Any) -> np.ndarray:
        """Learn the classes and return the candidate matrix.

        Parameters
        ----------
        y : sequence of length n_samples
            Label sets, exact labels, or a 0/1 candidate matrix.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            1 for a candidate and 0 otherwise.
        """
        return self.fit(y).transform(y)

    def inverse_transform(self, y: Any) -> list[tuple[Any, ...]]:
        """Return the labels in each row of a candidate matrix.

        Parameters
        ----------
        y : array-like of shape (n_samples, n_classes)
            A 0/1 candidate matrix.

        Returns
        -------
        list of tuple
            The candidates of each example, in the order of ``classes_``.
        """
        check_is_fitted(self)
        return [tuple(self.classes_[row].tolist()) for row in parse_labels(y, self.classes_)[0]]

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose what ``transform`` returns. scikit-learn's global setting is for X, not for y.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, default=None
            An array, or a DataFrame with a column named for each class. polars names them by
            text. None changes nothing.

        Returns
        -------
        self
            The binarizer.
        """
        (one_of("default", "pandas", "polars") | NONE).check("transform", transform, "set_output")
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}  # the name that clone copies
        return self

    def _split_text(self, y: Any) -> Any:
        if self.separator is None or y is None or isinstance(y, str):
            return y
        if len(getattr(y, "shape", ())) == 2:
            if y.shape[1] > 1:
                return y
            y = np.asarray(y)[:, 0]
        cells = [plain(cell) for cell in y]
        if not any(isinstance(cell, str) for cell in cells):
            return cells
        known = getattr(self, "classes_", self.classes)
        meaning = {} if known is None else {str(label): label for label in check_classes(known)}

        def split(cell: Any) -> Any:
            # A spreadsheet gives a number for the cell 1, and text for the cell "0;1".
            if isinstance(cell, Real) and np.isfinite(float(cell)):
                cell = str(cell).removesuffix(".0")
            if not isinstance(cell, str):
                return cell
            texts = split_as_spelt(cell, self.separator, meaning)
            return {meaning.get(text, text) for text in texts}

        return [split(cell) for cell in cells]
