"""The result of a comparison: summaries, paired tests and tables."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import stats

from skmipl._utils.rules import FRACTION, one_of
from skmipl.model_selection import _export
from skmipl.model_selection._records import Record

_TIMES = ("fit_time", "cpu_time")


class Comparison:
    """The scores of several estimators on the same splits, as :func:`compare` returns them.

    Each method takes a ``metric``: a key of the dict that ``scoring`` returned, or "fit_time"
    or "cpu_time". By default it is the first score.

    Parameters
    ----------
    records : iterable of dict
        One per fit, with its ``estimator``, ``dataset``, ``split``, ``n_train``, ``n_test``,
        ``scores``, ``fit_time`` and ``cpu_time`` in seconds, and ``error``. They are the lines
        of the file that ``compare`` writes, and stay available as ``records``.

    Examples
    --------
    >>> from skmipl import PLKNNClassifier
    >>> from skmipl.datasets import make_mipl_bags
    >>> from skmipl.model_selection import compare
    >>> result = compare({"PL-KNN": PLKNNClassifier()}, {"toy": make_mipl_bags()}, verbose=0)
    >>> result.summary()[0]["n_splits"]
    10
    >>> result.to_markdown().splitlines()[0]
    '|  | toy |'
    """

    def __init__(self, records: Iterable[dict[str, Any]]) -> None:
        self.records = list(records)
        self._cells: dict[tuple[str, str], list[Record]] = defaultdict(list)
        for record in sorted(self.records, key=lambda record: record["split"]):
            self._cells[record["estimator"], record["dataset"]].append(record)
        self._estimators = list(dict.fromkeys(record["estimator"] for record in self.records))
        self._datasets = list(dict.fromkeys(record["dataset"] for record in self.records))
        self._metrics = list(dict.fromkeys(name for r in self.records for name in r["scores"]))

    @property
    def failures(self) -> list[dict[str, Any]]:
        """The records of the fits that failed."""
        return [record for record in self.records if record["error"] is not None]

    def scores(self, estimator: str, dataset: str, metric: str | None = None) -> np.ndarray:
        """Return one estimator's score on each split of one data set.

        Parameters
        ----------
        estimator, dataset : str
            Their names.
        metric : str, default=None
            Which score.

        Returns
        -------
        ndarray of shape (n_splits,)
            NaN where the fit failed.
        """
        metric = next(iter(self._metrics), "fit_time") if metric is None else metric
        one_of(*self._estimators).check("estimator", estimator, "this comparison")
        one_of(*self._datasets).check("dataset", dataset, "this comparison")
        if self._metrics:  # if every fit failed, their names are unknown
            one_of(*self._metrics, *_TIMES).check("metric", metric, "this comparison")
        records = self._cells[estimator, dataset]
        return np.array([(record | record["scores"]).get(metric) for record in records], float)

    def summary(self, metric: str | None = None) -> list[dict[str, Any]]:
        """Summarise each estimator on each data set, over the splits that did not fail.

        Parameters
        ----------
        metric : str, default=None
            Which score.

        Returns
        -------
        list of dict
            Rows for ``pandas.DataFrame``, with ``estimator``, ``dataset``, ``mean``, ``std``
            (with divisor n, as in the papers), the mean ``fit_time`` and ``cpu_time``,
            ``n_splits`` and ``n_failed``.
        """
        return [self._row(e, d, metric) for e in self._estimators for d in self._datasets]

    def win_tie_loss(
        self,
        reference: str,
        metric: str | None = None,
        *,
        alpha: float = 0.05,
        corrected: bool = False,
    ) -> dict[str, tuple[int, int, int]]:
        """Count the data sets on which one estimator scores higher or lower than each other.

        The test is the papers' two-sided t-test, paired by split, with no correction for
        multiple comparisons. A data set is left out of a count unless both estimators finished
        at least two of the same splits.

        Parameters
        ----------
        reference : str
            The name of the estimator whose wins are counted.
        metric : str, default=None
            Which score. Higher counts as better.
        alpha : float, default=0.05
            The level of significance.
        corrected : bool, default=False
            Whether to use the corrected resampled test of Nadeau and Bengio (2003). The plain
            one finds too many differences, because the training sets overlap.

        Returns
        -------
        dict of str to (int, int, int)
            The wins, ties and losses against each other estimator.
        """
        FRACTION.check("alpha", alpha, "win_tie_loss")
        one_of(*self._estimators).check("reference", reference, "win_tie_loss")
        counts = {}
        for rival in (name for name in self._estimators if name != reference):
            signs = []
            for dataset in self._datasets:
                gaps = self.scores(reference, dataset, metric) - self.scores(rival, dataset, metric)
                ratios = [r["n_test"] / r["n_train"] for r in self._cells[reference, dataset]]
                overlap = float(np.mean(ratios)) if corrected else 0.0
                signs.append(_significant_sign(gaps[np.isfinite(gaps)], overlap, alpha))
            counts[rival] = signs.count(1), signs.count(0), signs.count(-1)
        return counts

    def to_markdown(self, metric: str | None = None, *, time: str | None = "fit_time") -> str:
        """Return a Markdown table of mean ± standard deviation, with a row per estimator.

        Parameters
        ----------
        metric : str, default=None
            Which score.
        time : {"fit_time", "cpu_time"} or None, default="fit_time"
            The mean time to show in brackets, if any.

        Returns
        -------
        str
            The table.
        """
        return _export.markdown(self._table(metric, time))

    def to_latex(self, metric: str | None = None, *, time: str | None = None) -> str:
        """Return the same table as a LaTeX ``tabular``.

        Parameters
        ----------
        metric : str, default=None
            Which score.
        time : {"fit_time", "cpu_time"} or None, default=None
            The mean time to show in brackets, if any.

        Returns
        -------
        str
            The table.
        """
        return _export.latex(self._table(metric, time))

    def to_csv(self, metric: str | None = None) -> str:
        """Return :meth:`summary` as CSV.

        Names are quoted, and one that a spreadsheet would evaluate gets a leading apostrophe.

        Parameters
        ----------
        metric : str, default=None
            Which score.

        Returns
        -------
        str
            The text of the file.
        """
        return _export.comma_separated(self.summary(metric))

    def __repr__(self) -> str:
        rows = self._table(None, "fit_time")
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def _row(self, estimator: str, dataset: str, metric: str | None) -> dict[str, Any]:
        scores = self.scores(estimator, dataset, metric)
        finished = np.isfinite(scores)

        def mean(values: np.ndarray) -> float:
            return float(values[finished].mean()) if finished.any() else np.nan

        return {
            "estimator": estimator,
            "dataset": dataset,
            "mean": mean(scores),
            "std": mean((scores - mean(scores)) ** 2) ** 0.5,
            **{name: mean(self.scores(estimator, dataset, name)) for name in _TIMES},
            "n_splits": int(finished.sum()),
            "n_failed": int((~finished).sum()),
        }

    def _table(self, metric: str | None, time: str | None) -> list[list[str]]:
        if time is not None:
            one_of(*_TIMES).check("time", time, "this table")

        def cell(row: dict[str, Any]) -> str:
            if not row["n_splits"]:
                return "failed" if row["n_failed"] else ""
            text = f"{row['mean']:.3f}" + (f" ± {row['std']:.3f}" if row["n_splits"] > 1 else "")
            text += f" ({row[time]:.1f} s)" if time and np.isfinite(row[time]) else ""
            return text + (f", {row['n_failed']} failed" if row["n_failed"] else "")

        body = [
            [e, *(cell(self._row(e, d, metric)) for d in self._datasets)] for e in self._estimators
        ]
        return [["", *self._datasets], *body]


def _significant_sign(gaps: np.ndarray, overlap: float, alpha: float) -> int | None:
    """Return the sign of the mean gap, 0 if it is not significant, or None if it has no test."""
    if len(gaps) < 2:
        return None
    error = np.sqrt(gaps.var(ddof=1) * (1 / len(gaps) + overlap))
    critical = stats.t.isf(alpha / 2, len(gaps) - 1) * error
    return int(np.sign(gaps.mean())) if abs(gaps.mean()) > critical + 1e-12 else 0
