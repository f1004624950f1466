import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scans import write_scan
from studies import NAMES, RIDGE, make_bags, read, read_json, skmipl

import skmipl as package
from skmipl._command import main
from skmipl._command.arguments import COMMANDS, spell


def test_it_imports_only_what_it_needs():
    program = """if True:
        import sys
        from skmipl._command import main, make_parser
        make_parser()
        assert not {"sklearn", "pandas"} & {*sys.modules}
        sys.argv = "skmipl predict run new --out p".split()
        assert main() == 0
        assert not {"torch", "matplotlib", "skops"} & {*sys.modules}, list(sys.modules)
    """
    environment = os.environ | {"PYTHONPATH": str(Path(package.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


def test_three_commands_from_slides_to_heatmaps(tmp_path, capsys):
    from transformers import ResNetConfig, ResNetModel, ViTImageProcessor

    config = ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], layer_type="basic")
    ResNetModel(config).save_pretrained("encoder")
    ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained("encoder")
    for number, stain in enumerate([*["pink", "blue"] * 3, None]):
        tissue = np.s_[128:384, 256 : 640 + 128 * (number // 2) - 128]
        write_scan(tmp_path / "slides" / f"s{number}.tiff", stain, tissue=tissue)
    extract = f"extract {tmp_path}/slides --out tiles --encoder {tmp_path}/encoder --tile-size 128"
    assert skmipl(extract) == 1
    assert re.search("s6.*no tissue", capsys.readouterr().err)
    sheet = pd.DataFrame({"slide": [f"s{n}.tiff" for n in range(6)], "label": ["pink", "blue"] * 3})
    sheet.to_excel("labels.xlsx", index=False)
    assert skmipl("fit tiles --labels labels.xlsx --out auto --param max_epochs=1") == 0
    for name in "model.skops", "run.json", "report.html", "metrics.json":
        assert tmp_path.name.encode() not in Path("auto", name).read_bytes()

    sheet[:2].assign(patient="p").to_csv("patients.csv", index=False)
    assert skmipl("predict auto tiles --out p --patients patients.csv --heatmaps --geojson") == 0
    assert read("p/predictions.csv").index.tolist() == ["p"]
    assert {path.name for path in Path("p").glob("*/s1.*")} == {"s1.png", "s1.tiles", "s1.geojson"}
    assert skmipl(f"{extract} --out coarse --mpp 1") == 1
    assert skmipl("predict auto coarse --out other") == 2
    assert "1 µm per pixel" in capsys.readouterr().err


@pytest.mark.parametrize("form", ["long", "named", "wide", "listed"])
def test_votes(form, sheet):
    votes = dict.fromkeys("xy", sheet.truth) | {"z": NAMES[np.arange(36) // 4 % 3]}
    table = sheet[["slide_id", "patient"]].assign(**{f"Dr_{k}": v for k, v in votes.items()})
    table, options = {
        "long": (table.melt(["slide_id", "patient"], None, "annotator", "label"), ""),
        "named": (
            table.melt(["slide_id", "patient"], None, "by", "label"),
            "--annotator-column by",
        ),
        "wide": (table, "--votes"),
        "listed": (table.assign(sex="f"), "--votes Dr_x Dr_y Dr_z"),
    }[form]
    table.sample(frac=1, random_state=0).to_csv("votes.csv", index=False)
    assert skmipl(f"fit f --labels votes.csv --out out {RIDGE} {options}") == 0
    settled = read("out/labels.csv").loc[sheet.slide_id]
    assert settled.label.tolist() == sheet.truth.tolist()
    assert settled.patient.tolist() == sheet.patient.tolist()
    assert read_json("out/run.json")["data"]["labels"] == "votes"
    assert b"Dr_x" not in Path("out/model.skops").read_bytes()
    assert "Dr_x".encode("utf-32-le") not in Path("out/model.skops").read_bytes()


def test_columns_of_ticks_may_be_listed_or_repeated(sheet, capsys):
    ticks = {name: (sheet.truth == NAMES[n]) * 1 for n, name in enumerate("abc")}
    sheet[["slide_id"]].assign(**ticks, done=2).to_csv("ticks.csv", index=False)
    line = f"fit f --labels ticks.csv --out out {RIDGE} --label-column a --label-column b c"
    assert main([*line.split(), "--header", "yes", "--site-column", "none"]) == 0
    out, err = capsys.readouterr()
    assert "36 slides of 3 classes: 'a' (12), 'b' (12), 'c' (12)." in err
    assert "names the patients, pass it as --group-column." in out
    assert "--site-column" not in out


def test_several_true_labels_in_a_table_of_instances(sheet):
    rows = sheet.assign(label=sheet.label.where(sheet.truth != "cow", "")).drop(columns="truth")
    table = rows.loc[rows.index.repeat(6)].reset_index(drop=True)
    table = table.join(pd.DataFrame(make_bags(36)[0].reshape(-1, 8)).add_prefix("x"))
    table[:144].to_csv("table.csv", index=False)
    table[144:].to_csv("other.csv", index=False)
    options = "--multi-label --param max_epochs=1 --param context=false"
    assert skmipl(f"fit table.csv --out out {options}") == 0
    is_empty = read("out/labels.csv").label[sheet.slide_id[:24]] == ""
    assert is_empty.tolist() == (sheet.truth[:24] == "cow").tolist()
    assert skmipl("predict out other.csv --out p") == 0
    assert read("p/predictions.csv").index.tolist() == sheet.slide_id[24:].tolist()

    assert skmipl("evaluate out other.csv --out e") == 0
    found, metrics = read("e/predictions.csv"), read_json("e/metrics.json")
    right = [[(c in row.label) == (c in row.given) for c in NAMES] for row in found.itertuples()]
    assert metrics["accuracy"]["value"] == pytest.approx(np.mean(right))
    assert metrics["by_class"]["cow"]["accuracy"]["value"] == pytest.approx(np.mean(right, 0)[2])


def test_every_remedy_that_a_reader_names_can_be_typed():
    folders = (Path(package.__file__).parent / name for name in ("_tables", "datasets", "study"))
    source = "".join(path.read_text("utf-8") for folder in folders for path in folder.glob("*.py"))
    keywords = set(re.findall(r"""\boption\(['"](\w+)""", source))
    assert len(keywords) > 15
    typed = {k for k in keywords for command in COMMANDS if spell(command, k, ...).startswith("--")}
    assert keywords - typed == set()
    assert spell("fit", "classes", ["a b", 1]) == "--classes 'a b' 1"
    assert spell("fit", "header", True) == "--header True"
    assert spell("predict", "classes", ...) == "classes= in Python"


def test_it_runs_outside_the_main_thread():
    codes = []
    thread = threading.Thread(target=lambda: codes.append(skmipl("predict run new --out p")))
    thread.start()
    thread.join()
    assert codes == [0]


FIT = "fit f --labels f.csv --out out"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit nowhere --labels f.csv --out out", "no folder or table 'nowhere'"),
        ("fit f --out out", "--labels"),
        ("fit f --labels f.csv --out f.csv", "is a file"),
        ("fit f --labels f.csv --out run", "pass --overwrite"),
        (f"{FIT} --estimator ELIMPL", "--estimator.*ELIMIPLClassifier"),
        (f"{FIT} --param epochs=2", "--param.*max_epochs"),
        (f"{FIT} --param max_epochs", "NAME=VALUE"),
        (f"{FIT} --param optimizer__foo=1", "--param"),
        (f"{FIT} --param max_epochs={{[1]}}", "max_epochs"),
        (f"{FIT} --param classes=1", "--classes"),
        (f"{FIT} --key nothing", "Choose one with --key"),
        (f"{FIT} --label-column x", "no column 'x'"),
        (f"{FIT} --encoding foo", "name of a text encoding"),
        (f"{FIT} --audit f.csv", "one true label"),
        (f"{FIT} --audit few.csv", "at least 9"),
        (f"{FIT} --multi-label --estimator LAGC", "MIML"),
        (f"{FIT} --multi-label --balanced", "--balanced is for bags with one"),
        (f"{FIT} --split-by site", "--split-by site needs at least three sites"),
        (f"{FIT} --codes twice.csv", "'x'"),
        (f"{FIT} --corrections stranger.csv", "'nobody'.*no such id"),
        (f"{FIT} --corrections one.csv few.csv", "different labels"),
        (f"{FIT} --splits nothing", "no file or folder 'nothing'"),
        (f"{FIT} --previous new", "holds no labels.csv"),
        (f"{FIT} --estimator MIPLGP", "instances of the training bags"),
        (f"{FIT} --estimator PLAGGD", "for each training bag"),
        (f"{FIT} --estimator PLKNN", "labels of each training bag"),
        (f"{FIT} --scheduler nonsense://", "No Dask scheduler"),
        ("fit f --labels zeros.csv --out out", "leading zeros.*--drop-faulty"),
        ("fit f --labels one.csv --out out", "only the class 'cow'"),
        ("fit f --labels two.csv --out out", "three patients"),
        ("fit f --labels run/labels.csv --out out", "--corrections"),
        ("fit f --labels notes.csv --out out --votes", "column 'sex'.*--votes"),
        ("fit slides --labels f.csv --out out", "skmipl extract"),
        ("predict f f --out out", "no model.skops"),
        ("predict f.csv f --out out", "damaged"),
        ("predict run new --out out --heatmaps", "--heatmaps needs evidence"),
        ("predict default new --out out --heatmaps --cmap nonsense", "no colour map"),
        ("predict default new --out out --device nonsense", "nonsense"),
        ("predict default new --out out --alpha 2", "--alpha"),
        ("extract f --out out --encoder nowhere/", "no slides"),
    ],
)
def test_a_mistake_gives_one_message_and_leaves_nothing(line, message, sheet, capsys):
    sheet, truth = sheet.drop(columns="truth"), sheet.truth
    sheet.replace("007", "7").to_csv("zeros.csv", index=False)
    sheet.assign(label="cow").to_csv("one.csv", index=False)
    sheet.assign(label=truth)[:3].to_csv("few.csv", index=False)
    sheet[:4].to_csv("two.csv", index=False)
    notes = sheet.assign(x=sheet.label, sex="f").rename(columns={"label": "y"})
    notes.to_csv("notes.csv", index=False)
    Path("twice.csv").write_text("code,classes\nx,cow\nx,ox\n")
    Path("stranger.csv").write_text("id,label\nnobody,cow\n")
    Path("slides").mkdir()
    Path("slides/a.svs").touch()
    assert skmipl(line) == 2
    assert re.search(f"^skmipl: error: .*{message}", capsys.readouterr().err, re.S)
    assert not list(Path().glob("out/*"))
