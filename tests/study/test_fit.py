import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from studies import NAMES, RIDGE, make_bags, proba_in, read, read_json, save, skmipl, write_cohort

from skmipl import KernelRidgeClassifier, MIMLClassifier, study
from skmipl.datasets import Cohort

FIT = f"fit f --labels f.csv --out out {RIDGE}"
pytestmark = pytest.mark.filterwarnings("ignore::skmipl.exceptions.ReliabilityWarning")


def assert_figures_are_those_of_scikit_learn(metrics, table, truth):
    proba = proba_in(table)
    scores = proba[:, 1] if proba.shape[1] == 2 else proba
    expected = {
        "accuracy": accuracy_score(truth, table.predicted),
        "balanced_accuracy": balanced_accuracy_score(truth, table.predicted),
        "auroc": roc_auc_score(truth, scores, multi_class="ovr"),
    }
    for name, value in expected.items():
        assert metrics[name]["value"] == pytest.approx(value, abs=1e-9)
        assert metrics[name]["low"] < value <= metrics[name]["high"]
        assert metrics[name]["basis"] == "measured"


def test_it_predicts_as_the_estimator_does_in_python(sheet):
    assert skmipl("predict run f --out p") == 0
    found, settled = read("p/predictions.csv").loc[sheet.slide_id], read("run/labels.csv")
    X, y = make_bags(36)[0], [set(cell.split("; ")) for cell in sheet.label]
    model = KernelRidgeClassifier(random_state=0).fit(list(X), y, groups=sheet.patient)
    np.testing.assert_allclose(proba_in(found), model.predict_proba(list(X)), atol=1e-5)
    assert found.label.tolist() == model.predict(list(X)).tolist()
    assert list(found)[-2:] == ["prediction_set", "novel"]
    assert settled.review_rank.tolist() == [str(rank) for rank in range(1, 37)]
    assert np.mean(settled.label[sheet.slide_id].to_numpy() == sheet.truth) > 0.85
    assert read_json("run/metrics.json")["accuracy"]["basis"] != "measured"


def test_the_figures_are_those_of_the_files_and_of_a_new_site():
    sheet = write_cohort("f", signal=1.0, vague=False).assign(hospital=np.arange(36) // 6)
    sheet.assign(slide_id=sheet.slide_id + ".svs").to_csv("f.csv", index=False)
    assert skmipl(FIT) == 0
    table, metrics = read("out/cross_validation.csv"), read_json("out/metrics.json")
    assert table.index.tolist() == (sheet.slide_id + ".svs").tolist()
    assert_figures_are_those_of_scikit_learn(metrics, table, sheet.truth)
    assert metrics["new_site"]
    assert table.groupby("site").fold.nunique().max() == 1
    assert set(metrics["by_site"]) == set("012345")
    assert metrics["baselines"]["exact_labels_only"]["auroc"] == metrics["auroc"]

    means, guess = make_bags(36, signal=1.0)[0].mean(axis=1), np.empty(36, object)
    for fold in set(table.fold):
        test = (table.fold == fold).to_numpy()
        model = make_pipeline(StandardScaler(), LogisticRegression())
        guess[test] = model.fit(means[~test], sheet.truth[~test]).predict(means[test])
    baseline = metrics["baselines"]["logistic_regression"]["accuracy"]["value"]
    assert baseline == pytest.approx(np.mean(guess == sheet.truth))

    assert skmipl(f"{FIT} --overwrite --split-by patient") == 0
    assert not read_json("out/metrics.json")["new_site"]
    assert read("out/cross_validation.csv").groupby("patient").fold.nunique().max() == 1


@pytest.mark.parametrize("estimator", ["KernelRidge", "AutoMIPL"])
def test_the_baseline_on_exact_labels_learns_nothing_from_the_others(estimator):
    """Only vague labels name "c", so it can never be predicted."""
    X, truth = make_bags(45, signal=6)
    y = [{"ab"[n % 2], "c"} if c == 2 else {"ab"[c]} for n, c in enumerate(truth)]
    audit = {str(n): "abc"[c] for n, c in enumerate(truth)}
    params = {"max_epochs": 1} if estimator == "AutoMIPL" else {}
    run = study.fit(
        Cohort.from_labels(X, y), "out", estimator=estimator, params=params, audit=audit
    )
    baseline = run.metrics["baselines"]["exact_labels_only"]["accuracy"]["value"]
    assert baseline == pytest.approx(2 / 3, abs=0.03)
    assert run.metrics["accuracy"]["value"] > 0.8


def test_without_exact_labels_that_baseline_is_missing():
    X, truth = make_bags(18)
    y = [{c, (c + 1 + n % 2) % 3} for n, c in enumerate(truth)]
    run = study.fit(
        Cohort.from_labels(X.mean(axis=1), y), "out", estimator="PRODEN", params={"max_epochs": 1}
    )
    assert run.metrics["baselines"]["exact_labels_only"] is None
    assert "Too few labels are exact" in Path("out/report.html").read_text("utf-8")


def test_published_splits_keep_patients_whole_and_count_what_they_lose(capsys):
    sheet = write_cohort("f", signal=1.5, vague=False)
    sheet.assign(site=np.arange(36) // 12).to_csv("f.csv", index=False)
    Path("splits").mkdir()
    for number, test in (3, sheet.slide_id[:9]), (4, sheet.slide_id[8:18]):
        parts = {"train": [*sheet.slide_id.drop(test.index), "lost"], "test": [*test]}
        pd.DataFrame({k: pd.Series(ids) for k, ids in parts.items()}).to_csv(
            f"splits/splits_{number}.csv"
        )
    assert skmipl(f"{FIT} --splits splits") == 0
    table, metrics = read("out/cross_validation.csv"), read_json("out/metrics.json")
    assert table.fold.tolist() == ["3"] * 9 + ["4"] * 9 + [""] * 18
    assert_figures_are_those_of_scikit_learn(metrics, table[:18], sheet.truth[:18])
    assert metrics["counts"].items() >= {"withheld_from_training": 1, "skipped_ids": 1}.items()
    assert metrics["sites_held_out"]["accuracy"]["value"] > 0.5
    assert len(read("out/labels.csv")) == 36

    sheet[12:].to_csv("audit.csv", index=False)
    assert skmipl(f"{FIT} --splits splits --audit audit.csv --overwrite") == 2
    assert "Of the 24 audited bags, 6 would be tested" in capsys.readouterr().err

    X = make_bags(36, signal=1.5)[0]
    alone = KernelRidgeClassifier(random_state=0)
    alone.fit(list(X[10:]), sheet.truth[10:].tolist(), groups=sheet.patient[10:].tolist())
    np.testing.assert_allclose(proba_in(table[:9]), alone.predict_proba(list(X[:9])), atol=1e-5)


def test_splits_may_be_rows_and_the_estimator_an_object():
    X, truth = make_bags(18)
    cohort, splits = Cohort.from_labels(X, truth), [(range(12), range(12, 18))]
    run = study.fit(cohort, "out", estimator=KernelRidgeClassifier(random_state=7), splits=splits)
    assert run.cross_validation.fold.fillna("").tolist() == [""] * 12 + ["0"] * 6
    assert read_json("out/run.json")["parameters"]["random_state"] == 7
    with pytest.raises(ValueError, match="is for bags with several true labels"):
        study.fit(cohort, "other", estimator=MIMLClassifier())
    X[0] = np.nan
    with pytest.raises(ValueError, match="splits by id"), pytest.warns(match="have failed"):
        study.fit(Cohort.from_labels(X, truth), "other", splits=splits, on_error="drop")
    with pytest.raises(ValueError, match="no labels"):
        study.fit(X, "other")
    with pytest.raises(TypeError, match="Only a folder or a table takes the option 'codes'"):
        study.fit(cohort, "other", codes={})


def test_balancing_finds_more_of_a_rare_class():
    X, truth = make_bags(240, signal=0.8)
    rows = np.flatnonzero((truth == 0) | (truth == 1) & (np.arange(240) < 48))
    cohort = Cohort.from_labels(X[rows], truth[rows])
    study.fit(cohort, "out", estimator="PRODEN", params={"max_epochs": 1}, balanced=True)
    assert read_json("out/run.json")["parameters"]["class_weight"] == "balanced"
    plain, balanced = (
        study.fit(cohort, f"out{flag}", estimator="KernelRidge", balanced=flag).metrics
        for flag in (False, True)
    )
    recall = [run["by_class"]["1"]["recall"]["value"] for run in (plain, balanced)]
    assert recall[1] > recall[0] + 0.1


def test_doubtful_labels_leave_a_draft_of_codes_that_is_never_replaced(sheet, capsys):
    plain = sheet.truth.map(dict(zip(NAMES, "abc", strict=True)))
    labels = plain.mask(sheet.index < 2, "a or b").mask(sheet.index == 5, "not reported")
    sheet[["slide_id"]].assign(label=labels).to_csv("f.csv", index=False)
    assert skmipl(FIT) == skmipl(FIT) == 2
    assert f"--codes {Path('out/codes.csv')}" in capsys.readouterr().err
    draft = pd.read_csv("out/codes.csv").set_index("code")
    assert draft["count"]["a or b"] == 2
    draft.loc[["a or b", "not reported"], "classes"] = "a; b", ""
    draft.to_csv("out/codes.csv")
    assert skmipl(FIT) == 2
    assert sorted(path.name for path in Path("out").iterdir()) == ["codes-2.csv", "codes.csv"]
    assert skmipl(f"{FIT} --codes out/codes.csv") == 0
    assert read("out/labels.csv").given["007"] == "a; b"
    assert read_json("out/metrics.json")["counts"]["left_out_by_codes"] == 1


def test_no_output_contradicts_an_expert_and_other_labels_stay(sheet, capsys):
    answers = sheet[["slide_id"]].assign(label=np.roll(sheet.truth, 1))  # against all evidence
    answers[:3].to_csv("corrections.csv", index=False)
    answers[2:14].to_csv("audit.csv", index=False)
    line = f"{FIT} --corrections corrections.csv --audit audit.csv"
    assert skmipl(f"{line} --previous run") == 0
    before, after = (read(f"{run}/labels.csv").loc[sheet.slide_id] for run in ("run", "out"))
    assert after.label[:14].tolist() == answers.label[:14].tolist()
    assert after.given[3:].tolist() == before.given[3:].tolist()
    assert "changed" in Path("out/report.html").read_text("utf-8")
    assert read_json("out/metrics.json")["accuracy"]["basis"] == "audited"
    answers.assign(label=sheet.truth)[2:14].to_csv("audit.csv", index=False)
    assert skmipl(f"{line} --overwrite") == 2
    assert "disagree on the id 'f2'" in capsys.readouterr().err


def test_faulty_slides_are_all_named_at_once_but_not_in_what_is_shared(sheet, tmp_path, capsys):
    save("f/f20.h5", np.full((6, 8), np.nan))
    save("f/f21.h5", np.full((6, 8), np.inf))
    line = f"fit {tmp_path}/f --labels {tmp_path}/f.csv --out {tmp_path}/out {RIDGE}"
    assert skmipl(line) == 2
    assert re.search("'f20', 'f21'.*NaN.*--drop-faulty", capsys.readouterr().err, re.S)
    Path("f/f22.h5").write_text("damaged")
    sheet[["slide_id"]].assign(label="cow").drop(22)[20:].to_csv("audit.csv", index=False)
    assert skmipl(f"{line} --drop-faulty --audit audit.csv") == 0
    assert len(settled := read("out/labels.csv")) == 33
    assert set(settled.label[sheet.slide_id[23:]]) == {"cow"}
    assert read_json("out/metrics.json")["counts"]["faulty"] == 3
    for name in "report.html", "run.json", "metrics.json":
        assert not re.search(rf"\bf2[012]\b|{tmp_path.name}", Path("out", name).read_text("utf-8"))


def test_a_cohort_too_large_for_memory_stays_in_its_files(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 100}))
    assert study.fit("f", "out", labels="f.csv", estimator="KernelRidge").cohort.data.is_lazy
    lazy, loaded = (read(f"{run}/cross_validation.csv") for run in ("out", "run"))
    np.testing.assert_allclose(proba_in(lazy), proba_in(loaded), atol=1e-6)


def test_each_file_is_read_once(monkeypatch):
    rows, original = [], h5py.Dataset.__getitem__

    def counting(self, key):
        rows.append(len(values := original(self, key)) * (self.name == "/features"))
        return values

    monkeypatch.setattr(h5py.Dataset, "__getitem__", counting)
    assert skmipl("fit f --labels f.csv --out out --param max_epochs=1") == 0
    assert sum(rows) == 36 * 6
    assert skmipl("predict out new --out p --geojson") == 0
    assert sum(rows) == (36 + 12) * 6


def test_a_class_of_one_patient_or_one_site_is_named(sheet, capsys):
    sheet.assign(label=["sarcoma"] * 2 + ["normal"] * 34).to_csv("f.csv", index=False)
    assert skmipl(FIT) == 2
    assert "'sarcoma'" in capsys.readouterr().err
    sites = np.arange(36) // 12
    sheet.assign(label=np.where(sites, "normal", "sarcoma"), site=sites).to_csv(
        "f.csv", index=False
    )
    assert skmipl(FIT) == 2
    assert re.search("'sarcoma'.*--split-by patient", capsys.readouterr().err)
    sheet.assign(label=["sarcoma"] * 2 + [*sheet.truth[2:]]).to_csv("f.csv", index=False)
    assert skmipl(FIT) == 0
    assert "'sarcoma'" in capsys.readouterr().err


@pytest.mark.parametrize("unknown", ["", None])
def test_an_unknown_site_is_not_a_third_one(unknown):
    X, truth = make_bags(36)
    cohort = Cohort.from_labels(X, truth, sites=["north"] * 12 + ["south"] * 12 + [unknown] * 12)
    with pytest.raises(ValueError, match="needs at least three sites"):
        study.fit(cohort, "out", estimator="KernelRidge", split_by="site")
    assert not study.fit(cohort, "out", estimator="KernelRidge").metrics["new_site"]


def test_a_model_of_whole_patients_is_applied_to_whole_patients(sheet, new, capsys):
    for name, table in ("f", sheet), ("new", new):
        labels = table.truth.groupby(table.patient).transform("first")
        table.assign(label=labels).to_csv(f"{name}.csv", index=False)
    assert skmipl(f"{FIT} --by-patient") == 0
    assert skmipl("predict out new --out p") == 0
    assert "pass --patients" in capsys.readouterr().err
    assert skmipl("evaluate out new --labels new.csv --out e") == 0
    assert read("e/predictions.csv").index.tolist() == new.patient.unique().tolist()


def test_the_breast_study_from_the_published_table_and_splits(real_data):
    tables, source = real_data / "slides/tables", real_data / "slides/tcga_lung_breast_hipt.npz"
    sheet = pd.read_csv(tables / "tcga_brca_subset.csv.zip").set_index("slide_id")
    shutil.rmtree("f")
    Path("f").mkdir()
    with np.load(source) as arrays:
        bags = np.split(arrays["instances"], arrays["sizes"].cumsum()[:-1])
        for name, bag in zip(arrays["slide"], bags, strict=True):
            if f"{(stem := re.sub(r'.(pt|svs)$', '', name))}.svs" in sheet.index:
                np.save(f"f/{stem}.npy", bag)
    others = sorted(set(sheet.oncotree_code) - {"IDC", "ILC"})
    pd.DataFrame({"code": others, "classes": ""}).to_csv("codes.csv", index=False)
    labels = f"--labels {tables}/tcga_brca_subset.csv.zip --label-column oncotree_code"
    line = f"fit f {labels} --codes codes.csv --splits {tables}/brca_splits --balanced"
    assert skmipl(f"{line} --out out {RIDGE}") == 0
    table, metrics = read("out/cross_validation.csv"), read_json("out/metrics.json")
    assert len(table) == 875
    tested = table[table.fold != ""]
    assert set(tested.fold) == set("012")
    assert_figures_are_those_of_scikit_learn(metrics, tested, sheet.oncotree_code[tested.index])
    assert metrics["auroc"]["value"] > 0.75
    assert metrics["counts"]["withheld_from_training"] > 0
