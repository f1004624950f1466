import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import skops.io
from scans import write_scan

from skmipl import KernelRidgeClassifier
from skmipl._command import main
from skmipl.datasets import make_mipl_bags

toy = make_mipl_bags(n_bags=60, n_classes=3, random_state=0)
NAMES = np.array(["=SUM(A1)", "<b>bée</b>", "cow"])
IDS = ["007", "-1+1", *(f"s{n}" for n in range(2, 60))]
SHEET = pd.DataFrame(
    {
        "slide_id": IDS,
        "patient": [f"p{n // 2}" for n in range(60)],
        "label": ["; ".join(NAMES[row == 1]) for row in toy.candidates],
    }
)
RIDGE = "--estimator KernelRidge --param reduction=maxmin"


@pytest.fixture(autouse=True)
def _in_a_folder_of_features(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "features").mkdir()
    for name, bag in zip(IDS, toy.data, strict=True):
        np.save(tmp_path / "features" / f"{name}.npy", bag)
    SHEET.to_csv("labels.csv", index=False)


def skmipl(line):
    return main([*line.split(), "--quiet"])


def read(path):
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    assert not table.map(lambda cell: cell[:1] in tuple("=+-@")).any(axis=None)
    return table.map(lambda cell: cell.removeprefix("'")).set_index("id")


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "skmipl", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--labels" in done.stdout
    assert "argparse" in done.stderr
    assert "torch" not in done.stderr


def test_three_commands_from_slides_to_heatmaps(tmp_path, capsys):
    from transformers import ResNetConfig, ResNetModel, ViTImageProcessor

    config = ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], layer_type="basic")
    ResNetModel(config).save_pretrained("encoder")
    ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained("encoder")
    stains = ["pink", "blue"] * 3
    for number, stain in enumerate([*stains, None]):
        write_scan(tmp_path / "slides" / f"s{number}.tiff", stain)
    extract = "extract slides --out tiles --encoder encoder --tile-size 128"
    assert skmipl(extract) == 1
    assert "s6.tiff: no tissue" in capsys.readouterr().err
    sheet = pd.DataFrame({"slide": [f"s{n}.tiff" for n in range(6)], "label": stains})
    sheet.to_excel("labels.xlsx", index=False)
    assert skmipl("fit tiles --labels labels.xlsx --out run --param max_epochs=2") == 0
    assert (tmp_path / "run" / "report.html").read_text(encoding="utf-8").count("<figure") == 6
    assert "do not rely on this figure" in (tmp_path / "run" / "report.html").read_text("utf-8")
    sheet[:2].assign(patient="p").to_csv("patients.csv", index=False)
    assert skmipl("predict run tiles --out new --patients patients.csv --heatmaps --geojson") == 0
    assert read("new/predictions.csv").index.tolist() == ["p"]
    assert {p.name for p in (tmp_path / "new").glob("*/s1.*")} == {
        "s1.png",
        "s1.tiles",
        "s1.geojson",
    }
    (tmp_path / "slides" / "s0.tiff").write_bytes(b"II*\0 and no more")
    assert skmipl("predict run tiles --out new --heatmaps --overwrite") == 0
    assert "'s0' are not shown" in capsys.readouterr().err
    assert not list((tmp_path / "new").glob("geojson/*"))
    assert skmipl(f"{extract} --out coarse --mpp 1") == 1
    assert skmipl("predict run coarse --out other") == 2
    assert "at 1 µm per pixel, but" in capsys.readouterr().err


def test_it_predicts_as_python_does_and_takes_its_own_labels_back(tmp_path):
    assert skmipl(f"fit features --labels labels.csv --out run {RIDGE}") == 0
    assert skmipl("predict run features --out new") == 0
    found, settled = read("new/predictions.csv").loc[IDS], read("run/labels.csv")
    model = KernelRidgeClassifier(reduction="maxmin", classes=NAMES, random_state=0)
    model.fit(toy.data, toy.candidates, groups=SHEET.patient)
    proba = found[[f"p_{name}" for name in NAMES]].astype(float)
    np.testing.assert_allclose(proba, model.predict_proba(toy.data), atol=1e-5)
    assert found.label.tolist() == model.predict(toy.data).tolist()
    assert list(found)[-2:] == ["prediction_set", "novel"]
    assert settled.review_rank.tolist() == [str(rank) for rank in range(1, 61)]
    assert np.mean(settled.label[IDS] == NAMES[toy.target]) > 0.85

    pd.DataFrame({"id": IDS, "label": NAMES[toy.target]})[:20].to_csv("audit.csv", index=False)
    assert (
        skmipl(f"fit features --labels run/labels.csv --out again --audit audit.csv {RIDGE}") == 0
    )
    assert "settled by an earlier fit" in (tmp_path / "again" / "report.html").read_text("utf-8")
    assert "No hospitals" in (tmp_path / "again" / "run.json").read_text()
    again = read("again/labels.csv").loc[settled.index]
    assert (
        again[["given", "patient"]].to_numpy().tolist()
        == settled[["label", "patient"]].to_numpy().tolist()
    )


@pytest.mark.parametrize("form", ["long", "wide"])
def test_votes(form, tmp_path):
    votes = dict.fromkeys("xy", NAMES[toy.target]) | {"z": NAMES[np.arange(60) % 3]}
    table = SHEET.drop(columns="label").assign(site="h", **votes)
    if form == "long":
        table = table.melt(["slide_id", "patient", "site"], None, "annotator", "label")
    table.sample(frac=1, random_state=0).to_csv("votes.csv", index=False)
    assert (
        skmipl(f"fit features --labels votes.csv --out run {RIDGE}{' --votes' * (form == 'wide')}")
        == 0
    )
    settled = read("run/labels.csv").loc[IDS]
    assert settled.label.tolist() == NAMES[toy.target].tolist()
    assert settled.patient.tolist() == SHEET.patient.tolist()
    assert json.loads((tmp_path / "run" / "run.json").read_text())["data"]["labels"] == "votes"


def test_votes_in_columns_that_the_user_names():
    table = SHEET.drop(columns="label").assign(x=NAMES[toy.target], y=NAMES[toy.target])
    table.assign(sex="f").to_csv("wide.csv", index=False)
    table.melt(["slide_id", "patient"], None, "reader", "label").to_csv("long.csv", index=False)
    for name, options in ("wide", "--votes x y"), ("long", "--annotator-column reader"):
        assert skmipl(f"fit features --labels {name}.csv --out {name} {RIDGE} {options}") == 0
        assert read(f"{name}/labels.csv").label[IDS].tolist() == NAMES[toy.target].tolist()


def test_a_note_of_who_labelled_each_slide_is_not_a_vote(tmp_path):
    SHEET.assign(annotator="x").to_csv("labels.csv", index=False)
    assert skmipl(f"fit features --labels labels.csv --out run {RIDGE}") == 0
    record = json.loads((tmp_path / "run" / "run.json").read_text())
    assert record["data"]["labels"] == "candidates"


@pytest.mark.parametrize("estimator", [RIDGE, "--param max_epochs=1"])
def test_sites_can_be_held_out_and_patients_stay_in_the_labels(estimator, tmp_path):
    SHEET.assign(hospital=np.arange(60) // 20).to_csv("labels.csv", index=False)
    assert skmipl(f"fit features --labels labels.csv --out run --split-by site {estimator}") == 0
    assert read("run/labels.csv").patient[IDS].tolist() == SHEET.patient.tolist()
    assert "from 3 patients or groups" in (tmp_path / "run" / "report.html").read_text("utf-8")


def test_the_labels_of_patients_are_valid_input_again():
    labels = SHEET.label.groupby(SHEET.patient).transform("first")
    SHEET.assign(label=labels, site="h").to_csv("labels.csv", index=False)
    fit = f"fit features --labels labels.csv --by-patient {RIDGE}"
    assert skmipl(f"{fit} --out run") == 0
    assert skmipl(f"{fit} --out again --clinical run/labels.csv") == 0
    first, again = read("run/labels.csv").sort_index(), read("again/labels.csv").sort_index()
    assert again.given.tolist() == first.label.tolist()


def test_an_audit_is_matched_without_file_endings_but_never_loosely(capsys):
    fit = f"fit features --labels labels.csv --audit audit.csv {RIDGE}"
    for ending, code in (".svs", 0), (".rep2", 2):
        audit = pd.DataFrame({"id": [name + ending for name in IDS], "label": NAMES[toy.target]})
        audit[2:22].to_csv("audit.csv", index=False)
        assert skmipl(f"{fit} --out run{ending}") == code
    assert "'s2.rep2'" in capsys.readouterr().err


def test_tables_of_bags_may_lie_beside_their_pictures(tmp_path):
    (folder := tmp_path / "tables").mkdir()
    for name, bag in zip(IDS, toy.data, strict=True):
        pd.DataFrame(bag).add_prefix("x").to_csv(folder / f"{name}.csv", index=False)
        (folder / f"{name}.png").touch()
    assert skmipl(f"fit tables --labels labels.csv --out run {RIDGE}") == 0


def test_what_may_be_a_slip_is_named(capsys):
    SHEET[:-1].assign(label=["cow?", *SHEET.label[1:-1]]).to_csv("labels.csv", index=False)
    assert main(f"fit features --labels labels.csv --out run {RIDGE}".split()) == 0
    said = capsys.readouterr().err
    assert "'cow?' may express doubt" in said
    assert "'cow?' (1)" in said
    assert "no row for the file 's59'" in said


def test_an_earlier_label_among_the_features_is_named(capsys):
    rows = SHEET[["slide_id"]].assign(grade=toy.target, site="h")
    table = rows.loc[rows.index.repeat(toy.data.sizes)].reset_index(drop=True)
    table.join(pd.DataFrame(toy.data.pack()).add_prefix("x")).to_csv("table.csv", index=False)
    assert skmipl(f"fit table.csv --labels labels.csv --out run {RIDGE}") == 0
    assert "one value in the feature 'grade'." in capsys.readouterr().err
    assert set(read("run/labels.csv").site) == {"h"}


def test_several_true_labels_in_a_table_of_instances():
    rows = SHEET.assign(label=SHEET.label.where(toy.target > 0, ""), site="h")
    table = rows.loc[rows.index.repeat(toy.data.sizes)].reset_index(drop=True)
    table.join(pd.DataFrame(toy.data.pack()).add_prefix("x")).to_csv("table.csv", index=False)
    options = "--multi-label --param max_epochs=1 --param context=false"
    assert skmipl(f"fit table.csv --out run {options}") == 0
    assert (read("run/labels.csv").label[IDS] == "").tolist() == (toy.target == 0).tolist()
    assert skmipl("predict run table.csv --out new") == 0
    assert read("new/predictions.csv").index.tolist() == IDS


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit nowhere --labels labels.csv --out run", "no folder or table 'nowhere'"),
        ("fit features --out run", "--labels"),
        ("fit features --labels labels.csv --out labels.csv", "is a file"),
        ("fit features --labels labels.csv --out .", "pass --overwrite"),
        ("fit features --labels labels.csv --out . --overwrite", "would replace your labels"),
        ("fit features --labels labels.csv --out run --estimator ELIMPL", "ELIMIPLClassifier"),
        ("fit features --labels labels.csv --out run --param epochs=2", "--param.*max_epochs"),
        ("fit features --labels labels.csv --out run --param max_epochs", "NAME=VALUE"),
        ("fit features --labels labels.csv --out run --label-column x", "no column 'x'"),
        ("fit features --labels labels.csv --out run --audit labels.csv", "one true label"),
        ("fit features --labels zeros.csv --out run", "leading zeros.*--drop-faulty"),
        ("fit features --labels labels.csv --out run --encoding foo", "name of a text encoding"),
        ("fit features --labels labels.csv --out run --param optimizer__foo=1", "--param"),
        ("fit features --labels labels.csv --out run --param max_epochs={[1]}", "max_epochs"),
        ("fit features --labels labels.csv --out run --param classes=1", "--classes"),
        ("fit features --labels labels.csv --out run --multi-label --estimator LAGC", "MIML"),
        ("fit features --labels labels.csv --out run --split-by site", "three sites"),
        ("fit features --labels one.csv --out run", "only the class 'cow'"),
        ("fit features --labels moved.csv --out run --split-by site", "divide the patients"),
        ("fit features --labels notes.csv --out run --votes", "column 'sex'.*after --votes"),
        ("fit slides --labels labels.csv --out run", "skmipl extract"),
        ("extract slides --out new --encoder x --device nonsense", "not available"),
        ("predict features features --out new", "no model.skops"),
        ("predict foreign.skops features --out new", "never stores"),
        ("predict labels.csv features --out new", "damaged"),
        ("extract features --out new --encoder x", "no slides"),
    ],
)
def test_a_mistake_gives_one_message(line, message, capsys, tmp_path):
    SHEET.replace("007", "7").to_csv("zeros.csv", index=False)
    SHEET.assign(label="cow").to_csv("one.csv", index=False)
    SHEET.assign(site=np.arange(60) % 3).to_csv("moved.csv", index=False)
    SHEET.assign(x=SHEET.label, sex="f").rename(columns={"label": "y"}).to_csv(
        "notes.csv", index=False
    )
    (tmp_path / "slides").mkdir()
    (tmp_path / "slides" / "a.svs").touch()
    skops.io.dump({"format": 1, "model": subprocess.run}, "foreign.skops")
    assert skmipl(line) == 2
    assert re.search(f"^skmipl: error: .*{message}", capsys.readouterr().err, re.S)
    assert not list(tmp_path.glob("run/*"))
