"""Apply the model of a run to new bags."""

from os import PathLike
from pathlib import Path
from typing import Any

from sklearn.utils import Bunch

from skmipl._utils import rules as rule
from skmipl._utils.messages import option, warn
from skmipl._utils.parallel import showing_progress
from skmipl.exceptions import DataWarning
from skmipl.study._inputs import as_fitted, open_cohort, without_faulty
from skmipl.study._model_file import load_model
from skmipl.study._outputs import writing_run
from skmipl.study._scoring import Scoring
from skmipl.study._tables import FAILED, PREDICTIONS, write_failed, write_table


def predict(
    run: str | PathLike[str],
    data: Any,
    out: str | PathLike[str],
    *,
    patients: Any = None,
    heatmaps: bool = False,
    geojson: bool = False,
    cmap: str | None = None,
    alpha: float = 0.7,
    slides: str | PathLike[str] | None = None,
    device: str = "auto",
    n_jobs: int | None = None,
    overwrite: bool = False,
    verbose: int = 0,
    **reading: Any,
) -> Bunch:
    """Write ``predictions.csv`` for new bags, reading each file once, in bounded memory.

    A faulty bag does not stop the others: it is listed in ``failed.csv``. After an interruption,
    the same call goes on where it stopped.

    Parameters
    ----------
    run : path
        The folder that :func:`fit` wrote, or its ``model.skops``.
    data : path, Cohort or sequence of bags
        A folder or a table, which is read for the same array or columns as in the fit, or bags.
    out : path
        The folder to write to.
    patients : path or DataFrame, default=None
        A table of slides and their patients, to predict for each patient.
    heatmaps, geojson : bool, default=False
        Whether to write each slide's evidence into a folder of that name, as a picture or as
        tiles for QuPath.
    cmap : str, default=None
        The colours of the heatmaps, by their name in matplotlib.
    alpha : float, default=0.7
        The opacity of the strongest evidence.
    slides : path, default=None
        The folder of the scans, if they have moved.
    device : str, default="auto"
        Where the networks run. "auto" takes a CUDA GPU if there is one.
    n_jobs : int, default=None
        The number of parts to work on at once, through joblib.
    overwrite : bool, default=False
        Whether to replace what an earlier call wrote. Other files are never touched.
    verbose : int, default=0
        1 shows progress.
    **reading : dict
        Options of :func:`~skmipl.datasets.load_cohort`, if ``data`` is a path.

    Returns
    -------
    Bunch
        ``predictions``, a DataFrame with a row for each sound bag, and ``failed``, the reason
        for each id that could not be predicted or drawn.

    Examples
    --------
    >>> import tempfile
    >>> from skmipl import study
    >>> from skmipl.datasets import Cohort, make_mipl_bags
    >>> toy = make_mipl_bags(n_bags=60, n_classes=3, positive_fraction=0.5, random_state=0)
    >>> with tempfile.TemporaryDirectory() as run:
    ...     _ = study.fit(Cohort.from_labels(toy.data, toy.target), run, estimator="KernelRidge")
    ...     list(study.predict(run, toy.data[:5], f"{run}/new").predictions)
    ['id', 'label', 'p_0', 'p_1', 'p_2', 'prediction_set', 'novel']
    """
    kinds = ["heatmaps"] * heatmaps + ["geojson"] * geojson
    style = _check_style(cmap, alpha, slides)
    names = PREDICTIONS, FAILED
    with writing_run(out, "predict", names, overwrite) as outputs, showing_progress(bool(verbose)):
        stored = load_model(run, device=device)
        if patients is not None:
            reading |= {"labels": patients, "by_group": True}
        unlabelled = {"labels": None, "label": None, "site": None}
        cohort = open_cohort(data, outputs.out, reading, n_jobs, **as_fitted(stored), **unlabelled)
        if stored.by_patient and cohort.unit != "patient":
            warn(
                "The model learnt from whole patients. To predict for those too, pass "
                f"{option('patients')}.",
                DataWarning,
            )
        if kinds:
            from skmipl.study._drawing import draw, planned_files

            outputs.make_room(planned_files(stored.model, cohort.data, kinds))
        scoring = Scoring(stored, outputs.kept, with_evidence=bool(kinds))
        table = scoring.table(scoring.run(cohort, n_jobs), cohort.ids)
        if kinds:
            scoring.faults |= draw(scoring, cohort.data, kinds, style, outputs.new, n_jobs)
        write_table(outputs.new / PREDICTIONS, table)
        write_failed(outputs.new, failed := without_faulty(cohort, scoring.faults).dropped)
    return Bunch(predictions=table, failed=failed)


def _check_style(cmap: str | None, alpha: float, slides: Any) -> dict[str, Any]:
    rule.PROBABILITY.check(option("alpha"), alpha, "predict")
    if cmap is not None:
        from matplotlib import colormaps

        if cmap not in colormaps:
            raise ValueError(f"matplotlib has no colour map {cmap!r}. Try viridis or Greens.")
    return {"cmap": cmap, "alpha": alpha, "slides": slides and Path(slides).expanduser().absolute()}
