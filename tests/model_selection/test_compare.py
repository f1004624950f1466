import csv
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_array_equal
from scipy import stats
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import Bunch

from skmipl import BagReducer, ELIMIPLClassifier, PLKNNClassifier
from skmipl._utils.fingerprint import fingerprint
from skmipl.datasets import make_mipl_bags
from skmipl.model_selection import CandidateKFold, Comparison, compare

BAGS = make_mipl_bags(n_bags=60, n_classes=3, random_state=0)
NAMES = np.array(["cow", "ant", "bee"])
KNN = {"near": PLKNNClassifier(n_neighbors=3), "far": PLKNNClassifier(n_neighbors=20)}


def run(estimators=KNN, dataset=BAGS, cv=3, **options):
    return compare(estimators, {"toy": dataset}, cv, verbose=0, **options)


def from_scores(table):
    return Comparison(
        {"estimator": name, "dataset": dataset, "split": split, "n_train": 70, "n_test": 30}
        | {"scores": {"score": score}, "fit_time": 2.0, "cpu_time": 1.0, "error": None}
        for (name, dataset), scores in table.items()
        for split, score in enumerate(scores)
    )


def test_scores_are_accuracy_or_covering_rate():
    X, S, splits = (
        BAGS.data,
        BAGS.candidates,
        list(CandidateKFold(3).split(BAGS.data, BAGS.candidates)),
    )
    accuracy = [KNN["near"].fit(X[a], S[a]).score(X[b], BAGS.target[b]) for a, b in splits]
    assert_array_equal(run().scores("near", "toy"), accuracy)
    covering = cross_val_score(KNN["near"], X, S, cv=splits)
    assert run(dataset=(X, S), cv=iter(splits)).scores("near", "toy") == pytest.approx(covering)


@pytest.mark.parametrize("scoring", [None, "true_accuracy"])
def test_named_classes_score_alike_in_every_form(scoring):
    splits = list(CandidateKFold(3).split(BAGS.data, BAGS.candidates))
    expected = run(cv=splits).scores("near", "toy")
    named = Bunch(data=BAGS.data, target=NAMES[BAGS.target], classes=NAMES)
    for candidates, classes in [
        (BAGS.candidates, None),
        (BAGS.candidates, NAMES),
        (pd.DataFrame(BAGS.candidates, columns=NAMES), None),
        ([set(NAMES[row == 1]) for row in BAGS.candidates], NAMES),
    ]:
        model = make_pipeline(BagReducer(), PLKNNClassifier(n_neighbors=3, classes=classes))
        result = run({"m": model}, named | {"candidates": candidates}, splits, scoring=scoring)
        assert result.scores("m", "toy") == pytest.approx(expected)


class Spy(PLKNNClassifier):
    fits = 0

    def fit(self, X, y, groups=None):
        if Spy.fits == 2:
            Spy.fits += 1
            raise KeyboardInterrupt
        Spy.fits += 1
        self.groups = groups
        return super().fit(X, y)


def test_an_interrupted_run_resumes(tmp_path):
    Spy.fits, path = 0, tmp_path / "new" / "results.jsonl"
    with pytest.raises(KeyboardInterrupt):
        run({"spy": Spy()}, path=path)
    resumed = run({"spy": Spy()}, path=path)
    assert Spy.fits == 4
    assert_array_equal(
        resumed.scores("spy", "toy"), run({"k": PLKNNClassifier()}).scores("k", "toy")
    )


def test_groups_reach_the_splitter_and_the_fit():
    Spy.fits, groups = 3, np.arange(60) // 10
    result = run(
        {"spy": Spy()}, BAGS | {"groups": groups}, scoring=lambda m, X, y: len({*m.groups})
    )
    assert result.scores("spy", "toy").tolist() == [4, 4, 4]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"estimators": {"near": PLKNNClassifier(n_neighbors=4)}}, "parameters"),
        ({"dataset": BAGS | {"data": BAGS.data.map(lambda rows: rows + 1e-3)}}, "data"),
        ({"dataset": BAGS | {"target": BAGS.target[::-1]}}, "data"),
        ({"cv": 4}, "splits"),
        ({"scoring": "neg_candidate_log_loss"}, "scoring"),
    ],
)
def test_results_made_otherwise_are_refused_and_kept(tmp_path, change, cause):
    run(path=tmp_path / "r")
    before = (tmp_path / "r").read_bytes()
    with pytest.raises(ValueError, match=f"'near' on 'toy', split 1, was made with other {cause}"):
        run(path=tmp_path / "r", **change)
    assert (tmp_path / "r").read_bytes() == before


@pytest.mark.parametrize("content", [b"notes\n", b"[1]\n", b'{"estimator": "a"', b"\xff\xfe\x00"])
def test_a_foreign_file_is_left_alone(tmp_path, content):
    (tmp_path / "r").write_bytes(content)
    with pytest.raises(ValueError, match="line 1 is unreadable"):
        run(path=tmp_path / "r")
    assert (tmp_path / "r").read_bytes() == content


def test_two_calls_share_a_file(tmp_path):
    path = tmp_path / "r"

    def score(model, X, y):
        if model.n_neighbors == 3:
            run({"far": KNN["far"]}, scoring=score, path=path)
        return 1.0

    run({"near": KNN["near"]}, scoring=score, path=path)
    names = [json.loads(line)["estimator"] for line in path.read_text().splitlines()]
    assert sorted(names) == ["far"] * 3 + ["near"] * 3


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_results_go_through_a_link(tmp_path):
    (link := tmp_path / "link").symlink_to(tmp_path / "kept")
    run(path=link)
    assert link.is_symlink()
    assert len((tmp_path / "kept").read_text().splitlines()) == 6


def test_results_of_the_first_release_are_reused(tmp_path):
    path = shutil.copy(Path(__file__).parents[1] / "stored/format1_results.jsonl", tmp_path)
    X = np.arange(24.0).reshape(6, 4)
    result = run({"near": KNN["near"]}, (X, [0, 1] * 3), [([0, 1, 2, 3], [4, 5])], path=path)
    assert result.summary()[0]["fit_time"] == json.loads(Path(path).read_text())["fit_time"]


def hard_to_hash(seed=0):
    torch.manual_seed(seed)
    model = ELIMIPLClassifier(encoder=torch.nn.Linear(2, 2), augmentation=lambda x: x + 1)
    return [model.set_params(optimizer=torch.optim.SGD), [{"a", "b", "c"}], CandidateKFold(), BAGS]


def test_fingerprints_are_the_same_in_another_process():
    script = "from test_compare import *; print(fingerprint(hard_to_hash()))"
    other = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent)
    assert other.decode().strip() == fingerprint(hard_to_hash()) != fingerprint(hard_to_hash(1))
    assert fingerprint(lambda x: x + 1) != fingerprint(lambda x: x + 2)


def test_a_failed_fit_is_recorded_and_tried_again(tmp_path):
    with pytest.warns(FitFailedWarning, match="3 of 9 fits failed.*n_neighbors"):
        result = run(KNN | {"bad": PLKNNClassifier(n_neighbors=-1)}, path=tmp_path / "r")
    assert [row["n_failed"] for row in result.summary()] == [0, 0, 3]
    assert result.win_tie_loss("near")["bad"] == (0, 0, 0)
    assert "| bad | failed |" in result.to_markdown()
    assert not run(KNN | {"bad": PLKNNClassifier()}, path=tmp_path / "r").failures


def test_a_worker_that_dies_costs_only_its_own_cell():
    def fatal(model, X, y):
        return os._exit(1) if model.n_neighbors == 20 else model.score(X, y)

    cv = [(np.arange(40), np.arange(40, 60))]
    with pytest.warns(FitFailedWarning, match="1 of 2 fits failed"):
        result = run(cv=cv, scoring=fatal, n_jobs=2)
    assert result.scores("near", "toy") == run(cv=cv).scores("near", "toy")


def test_unseeded_estimators_get_the_seed_of_their_split():
    models = {
        "free": lambda dataset: ELIMIPLClassifier(max_epochs=1),
        "fixed": ELIMIPLClassifier(max_epochs=1, random_state=7),
    }
    result = run(
        models, scoring=lambda m, X, y: {"one": 1, "seed": m.random_state}, random_state=10
    )
    assert result.scores("free", "toy", "seed").tolist() == [11, 12, 13]
    assert result.scores("fixed", "toy", "seed").tolist() == [7, 7, 7]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimators": [PLKNNClassifier()]}, "'estimators'.*dict"),
        ({"estimators": {"a": "knn"}}, r"estimators\['a'\]"),
        ({"estimators": {"a": PLKNNClassifier}}, r"estimators\['a'\]"),
        ({"dataset": BAGS.data}, "'toy'. Expected a Bunch"),
        ({"dataset": (BAGS.data, BAGS.candidates[1:])}, "'toy'.*y has 59"),
        ({"dataset": (BAGS.data, BAGS.candidates, NAMES[BAGS.target])}, "not among the classes"),
        ({"cv": {"other": 3}}, "cv has no entry"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "sides overlap"),
        ({"scoring": "accuracy"}, "true_accuracy"),
    ],
)
def test_bad_arguments_are_named_before_any_fit(options, message):
    with pytest.raises(ValueError, match=message):
        run(**options)


def test_win_tie_loss_agrees_with_scipy():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 60, 10))
    theirs += np.linspace(-2, 2, 60)[:, None]
    result = from_scores(
        {(n, str(i)): row for n, rows in [("a", ours), ("b", theirs)] for i, row in enumerate(rows)}
    )
    t = stats.ttest_rel(ours, theirs, axis=1).statistic
    for corrected, statistic in [(False, t), (True, t * np.sqrt(0.1 / (0.1 + 3 / 7)))]:
        expected = (sum(statistic > 2.262), sum(abs(statistic) <= 2.262), sum(statistic < -2.262))
        assert min(expected) > 0
        assert result.win_tie_loss("a", corrected=corrected) == {"b": expected}


def test_constant_differences():
    result = from_scores({("a", "x"): [1, 1], ("same", "x"): [1, 1], ("worse", "x"): [0.5, 0.5]})
    assert result.win_tie_loss("a") == {"same": (0, 1, 0), "worse": (1, 0, 0)}


def test_names_stay_text_in_every_export():
    result = from_scores({(name, "r_1 & 5%"): [0.5, 0.7] for name in ["=A1", "007", "[a]|*b*\nc"]})
    assert result.to_markdown().splitlines()[::4] == [
        r"|  | r\_1 \& 5% |",
        r"| \[a\]\|\*b\* c | 0.600 ± 0.100 (2.0 s) |",
    ]
    latex = result.to_latex().splitlines()
    assert latex[2] == r" & r\_1 \& 5\% \\"
    assert latex[6] == r"{[}a{]}\textbar{}{*}b{*} c & 0.600 $\pm$ 0.100 \\"
    rows = list(csv.reader(io.StringIO(result.to_csv()), quoting=csv.QUOTE_NONNUMERIC))
    assert [row[0] for row in rows] == ["estimator", "'=A1", "007", "[a]|*b*\nc"]
    assert rows[1][2:4] == pytest.approx([0.6, 0.1])


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning:distributed")
def test_a_dask_worker_that_dies_costs_only_its_own_cell():
    import dask  # here, to spare the other process that imports this file
    from distributed import Client, LocalCluster

    def fatal(model, X, y):
        return os._exit(1) if model.n_neighbors == 20 else 0.5

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=1, silence_logs=50, **options) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
        pytest.warns(FitFailedWarning, match="1 of 2 fits failed.*KilledWorker"),
    ):
        result = run(cv=[(np.arange(40), np.arange(40, 60))], scoring=fatal, n_jobs=-1)
    assert result.scores("near", "toy") == [0.5]
