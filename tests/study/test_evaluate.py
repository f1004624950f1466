import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score
from studies import NAMES, make_bags, proba_in, read, read_json, save, skmipl, write_cohort

from skmipl import study
from skmipl.datasets import Cohort

EVALUATE = "evaluate run new --labels new.csv --out e"


def test_the_figures_are_those_of_the_predictions():
    new = write_cohort("new", 30, seed=1, vague=False, signal=1.0)
    new = new.assign(slide_id=new.slide_id + ".svs", label=new.label.str.upper())[::-1]
    new.to_csv("new.csv", index=False)
    save("new/new5.h5", np.full((6, 8), np.nan))
    assert skmipl(EVALUATE) == 1
    found, metrics = read("e/predictions.csv"), read_json("e/metrics.json")
    new = new[new.slide_id != "new5.svs"]
    assert found.index.tolist() == new.slide_id.tolist()
    assert read("e/failed.csv").index.tolist() == ["new5.svs"]
    assert metrics["counts"]["faulty"] == 1
    expected = {
        "accuracy": accuracy_score(new.truth, found.label),
        "balanced_accuracy": balanced_accuracy_score(new.truth, found.label),
        "auroc": roc_auc_score(new.truth, proba_in(found), multi_class="ovr"),
    }
    assert {name: metrics[name]["value"] for name in expected} == pytest.approx(expected)
    assert "new5" not in Path("e/report.html").read_text("utf-8")


@pytest.mark.parametrize("overlap", ["patient", "id", "features"])
def test_whatever_was_trained_on_is_refused(overlap, sheet, new, capsys):
    if overlap == "patient":
        new.loc[3, "patient"] = sheet.patient[9].upper()
    elif overlap == "id":
        shutil.move("new/new3.h5", "new/f9.h5")
        new.loc[3, "slide_id"] = "f9.svs"
    else:
        shutil.copy("f/f9.h5", "new/new3.h5")
    new.to_csv("new.csv", index=False)
    assert skmipl(EVALUATE) == 2
    assert re.search(f"trained on the {overlap}.*'(P0X4|f9.svs|new3)'", capsys.readouterr().err)
    assert not Path("e").exists()


@pytest.mark.parametrize("named_by", ["fit", "evaluate"])
def test_an_id_that_begins_with_a_known_patient_is_refused(named_by, new, capsys):
    trained = pd.DataFrame({"id": ["AB-12-DX1", "AB-1-DX1"], "patient": ["AB-12", "AB-1"]})
    trained[["id", "patient"] if named_by == "fit" else ["id"]].to_csv("trained.csv", index=False)
    for number, patient in (2, "ab-12"), (3, "AB-123"):
        shutil.move(f"new/new{number}.h5", f"new/{patient}-DX2.h5")
        new.loc[number, ["slide_id", "patient"]] = f"{patient}-DX2", patient
    new.drop(columns=["patient"] * (named_by == "fit")).to_csv("new.csv", index=False)
    assert skmipl(f"{EVALUATE} --trained-on trained.csv") == 2
    assert "trained on the patient 'ab-12', so" in capsys.readouterr().err.lower()


def test_a_model_that_has_travelled_alone_needs_the_users_word(new, capsys):
    Path("run/cross_validation.csv").unlink()
    assert skmipl(EVALUATE) == 2
    assert "--trained-on none" in capsys.readouterr().err
    assert skmipl("evaluate run f --labels f.csv --out e --trained-on run/labels.csv") == 2
    assert skmipl(f"{EVALUATE} --trained-on none") == 0
    assert "Nothing has checked" in Path("e/report.html").read_text("utf-8")


def test_a_new_class_needs_a_code_and_a_missing_one_is_left_out_of_the_means(new, capsys):
    new.assign(label=new.label.replace("cow", "ox")).drop(columns="patient").to_csv(
        "new.csv", index=False
    )
    assert skmipl(EVALUATE) == 2
    assert re.search("does not know the class 'ox'.*--codes", capsys.readouterr().err)
    Path("codes.csv").write_text("code,classes\nox,\n")
    assert skmipl(f"{EVALUATE} --codes codes.csv") == 0
    assert "names no patients" in capsys.readouterr().err
    metrics = read_json("e/metrics.json")
    assert metrics["balanced_accuracy"]["value"] == metrics["auroc"]["value"] == 1
    assert metrics["by_class"]["cow"]["recall"]["value"] is None


@pytest.mark.filterwarnings("ignore:Nobody chose")
def test_votes_on_some_of_the_classes_and_labels_of_another_kind(new):
    X, truth = make_bags(30, seed=2)
    X, names = X[truth > 0], NAMES[truth[truth > 0]]
    votes = pd.DataFrame(dict.fromkeys("xyz", names))
    cohort = Cohort.from_votes(X, votes, ids=[f"v{n}" for n in range(20)]).correct({"v0": "cow"})
    found = study.evaluate("run", cohort, "e")
    assert found.predictions.given.tolist() == ["cow", *names[1:]]
    assert 0.8 < found.metrics["accuracy"]["value"] <= 0.95
    with pytest.raises(ValueError, match="several true labels"):
        study.evaluate("run", Cohort.from_labels(X, [{n} for n in names], multi_label=True), "m")
