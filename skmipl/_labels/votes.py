"""Who said what of each example, as one sparse matrix."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from skmipl._utils.ids import id_text, match_ids
from skmipl._utils.messages import name_items


@dataclass(frozen=True, eq=False)
class Votes:
    """The votes of any number of annotators, stored sparse. Loaders return them as ``votes``.

    They are the ``y`` of :class:`~skmipl.crowd.CrowdClassifier`, and are indexed by rows like an
    array, so a search can split them. All that one annotator said of one example sums to 1.

    Parameters
    ----------
    matrix : sparse array of shape (n_samples, n_annotators * n_classes)
        The share of each annotator's vote that went to each class.
    tasks : ndarray of shape (n_samples,)
        The id of each example, or its position.
    annotators : ndarray of shape (n_annotators,)
        Their names.
    classes : ndarray of shape (n_classes,)
        The classes.
    is_named : bool, default=False
        Whether only the tasks say which example a row belongs to, and not its position.
    truth : ndarray of shape (n_samples,), default=None
        For a verified example the position of its class, and otherwise -1.

    Examples
    --------
    >>> import pandas as pd
    >>> from skmipl.datasets import load_bag_table
    >>> cells = pd.DataFrame({"id": ["s1", "s2"], "area": [0.1, 0.9]})
    >>> sheet = pd.DataFrame({"id": ["s1", "s2"], "ann": ["a", "b"], "bob": ["b", "b"]})
    >>> load_bag_table(cells, labels=sheet, votes=True).votes.counts().tolist()
    [[1.0, 1.0], [0.0, 2.0]]
    """

    matrix: Any
    tasks: np.ndarray
    annotators: np.ndarray
    classes: np.ndarray
    is_named: bool = False
    truth: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int]:
        """The tuple ``(n_samples,)``."""
        return (len(self),)

    @property
    def ids(self) -> np.ndarray | None:
        """The tasks, if they are names and not positions."""
        return self.tasks if self.tasks.dtype.kind == "U" else None

    def __len__(self) -> int:
        return len(self.tasks)

    def __getitem__(self, rows: Any) -> Self:
        rows = np.atleast_1d(np.arange(len(self))[rows])
        truth = None if self.truth is None else self.truth[rows]
        return replace(self, matrix=self.matrix[rows], tasks=self.tasks[rows], truth=truth)

    def entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """List the votes by their positions.

        Returns
        -------
        tuple of four ndarrays of shape (n_entries,)
            The example, the annotator, the class and its share of the vote.
        """
        found = self.matrix.tocoo()
        return found.row, *np.divmod(found.col, len(self.classes)), found.data

    def counts(self) -> np.ndarray:
        """Add up the votes for each class.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The number of annotators who chose it.
        """
        row, _, label, share = self.entries()
        return sparse.coo_array((share, (row, label)), (len(self), len(self.classes))).toarray()

    def to_frame(self) -> pd.DataFrame:
        """List the votes as a long table.

        Returns
        -------
        DataFrame
            The columns ``task``, ``annotator``, ``label`` and ``share``.
        """
        row, annotator, label, share = self.entries()
        names = {"task": self.tasks[row], "annotator": self.annotators[annotator]}
        return pd.DataFrame(names | {"label": self.classes[label], "share": share})

    def for_tasks(self, tasks: Any) -> Self:
        """Put the votes in the order of some examples.

        Parameters
        ----------
        tasks : array-like of shape (n_samples,)
            Their ids, which must include all that were voted on.

        Returns
        -------
        Votes
            A row for each, which is empty if nobody voted.
        """
        tasks = np.asarray(np.asarray(tasks).tolist())
        if len(set(map(id_text, tasks.tolist()))) < len(tasks):
            raise ValueError("The examples repeat an id, so votes cannot be matched to them.")
        found = match_ids(self.tasks.tolist(), tasks.tolist())
        if found.min() < 0:
            raise ValueError(
                f"votes has the {name_items('task', self.tasks[found < 0])}, but the examples are "
                f"the {name_items('task', tasks, 4)}. Leave out the votes on other tasks."
            )
        if (twice := np.bincount(found)[found] > 1).any():
            names = name_items("task", self.tasks[twice])
            raise ValueError(f"votes spells one example in several ways, among the {names}.")
        entries, shape = self.matrix.tocoo(), (len(tasks), self.matrix.shape[1])
        matrix = sparse.csr_array((entries.data, (found[entries.row], entries.col)), shape)
        truth = None
        if self.truth is not None:
            (truth := np.full(len(tasks), -1))[found] = self.truth
        return replace(self, matrix=matrix, tasks=tasks, is_named=False, truth=truth)
