import base64
import html
import io
import json
import pickle
import re
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import quick
from numpy.testing import assert_allclose
from PIL import Image
from scans import MEAN_COLOUR, STAINS, write_scan
from scipy.special import softmax
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline

from skmipl import (
    ConformalClassifier,
    CrowdClassifier,
    InstanceTransformer,
    KernelRidgeClassifier,
    KMeansSeg,
    MIMLClassifier,
    MIPLClassifier,
)
from skmipl.datasets import Cohort, load_cohort, make_candidates
from skmipl.model_selection import OutOfFold, cross_val_proba, make_folds
from skmipl.report import Review, review_table, write_report
from skmipl.slides import extract_features
from skmipl.uncertainty import estimate_accuracy, review_order

N, CLASSES = 300, np.array(list("abc"))
rng = np.random.default_rng(0)
scores = 2 * rng.normal(size=(N, 3))
PROBA, TRUTH = softmax(scores, axis=1), (scores + rng.gumbel(size=(N, 3))).argmax(axis=1)
SETS, EXACT = make_candidates(TRUTH, random_state=0), CLASSES[TRUTH]
BAGS = list(rng.normal(size=(12, 5, 2)))
RIDGE = KernelRidgeClassifier(classes=CLASSES).fit(scores[:30], SETS[:30])


class Page:
    def __init__(self, path):
        self.source = path.read_text(encoding="utf-8")
        blocks = dict(re.findall(r'<script id="(.*?)".*?>(.*?)</script>', self.source))
        self.data = json.loads(blocks.pop("report"))
        self.bags = pd.DataFrame(self.data["rows"], columns=self.data["columns"])
        found = {k: v for block in blocks.values() for k, v in json.loads(block).items()}
        self.evidence = {self.bags.id[int(place)]: own for place, own in found.items()}

    def text(self, section):
        inner = re.search(f'<section id="{section}">(.*?)</section>', self.source, re.S)[1]
        return " ".join(html.unescape(re.sub("<.*?>", " ", inner)).split())


@pytest.fixture
def report(tmp_path):
    def write(model=RIDGE, X=scores, y=SETS, **options):
        options = {"proba": PROBA} | options if model is RIDGE else options
        return Page(write_report(model, X, y, tmp_path / "r.html", overwrite=True, **options))

    return write


@pytest.fixture(scope="module")
def network():
    model = quick(MIPLClassifier, classes=CLASSES)
    return model.fit(BAGS, SETS[:12]), cross_val_proba(model, BAGS, SETS[:12], cv=2)


def test_the_table_follows_the_queue():
    table = review_table(RIDGE, SETS, proba=PROBA)
    assert table.sort_values("review_rank").id.tolist() == review_order(SETS, PROBA).tolist()
    assert table.predicted.tolist() == CLASSES[PROBA.argmax(axis=1)].tolist()
    assert table.given.tolist() == ["; ".join(CLASSES[row == 1]) for row in SETS]
    backwards = pd.DataFrame(PROBA[:, ::-1], columns=CLASSES[::-1])
    assert review_table(RIDGE, SETS, proba=backwards).equals(table)


def test_an_experts_answer_is_the_label_and_leaves_the_queue(report):
    unlikely = CLASSES[PROBA.argmin(axis=1)]
    cohort = Cohort.from_labels(scores, SETS, classes=CLASSES, ids=[f"s{n}" for n in range(N)])
    before = review_table(RIDGE, cohort, proba=PROBA)
    cohort = cohort.correct({"s0": unlikely[0], "s1": before.label[1]})
    audited = {row: unlikely[row] for row in range(10, 20)}
    table = review_table(RIDGE, cohort, proba=PROBA, audited=audited)
    answered = table[table.verified]
    assert answered.label.to_dict() == {0: unlikely[0], 1: before.label[1]} | audited
    assert set(answered.confidence) == {1}
    assert answered.review_rank.min() == N - 11
    before.loc[5, "label"] = "another"
    page = report(X=cohort, y=None, previous=before, audited=audited)
    assert "verified 2 bags" in page.text("changes")
    assert f"s1 {before.given[1]} → {before.label[1]} (narrowed" in page.text("changes")
    assert f"s5 another → {table.label[5]} (settled anew)" in page.text("changes")
    assert "audited 10 bags" in page.text("method")


def test_an_audit_follows_the_index_of_the_labels():
    y, audit = pd.Series(EXACT, np.arange(N)[::-1]), pd.Series("c", range(10))
    table = review_table(RIDGE, y, proba=PROBA, audited=audit)
    assert table[table.verified].set_index("id").label.sort_index().equals(audit)


def test_the_page_opens_with_the_accuracy_and_its_interval(report):
    text, result = report().text("quality"), estimate_accuracy(SETS, PROBA)
    assert re.search(r"\d+%", text)[0] == f"{result.estimate:.0%}"
    assert re.search(r"\d+% to \d+%", text)[0] == f"{result.low:.0%} to {result.high:.0%}"
    assert "is clearly better" in text
    assert f"How the labels arose. {result.process.sentence[:20]}" in text
    assert "No groups were given" in text


def test_a_range_leads_where_the_labels_cannot_settle_the_accuracy(report):
    unsure = replace(estimate_accuracy(SETS, PROBA), doubt="no example names 'a site' alone")
    text = report(estimate=unsure, unit="slide").text("quality")
    assert f"model? {unsure.low:.0%} to {unsure.high:.0%} of slides" in text
    assert "cannot settle the accuracy: no slide names 'a site' alone." in text


def test_a_class_that_another_cohort_lacks_is_named_once():
    rows = np.r_[np.flatnonzero(TRUTH == 0), np.flatnonzero(TRUTH == 1)[:5]]
    few, absent = Review(RIDGE, scores[rows], EXACT[rows], external=True).cautions[-2:]
    assert "under 10 bags of the class b," in few
    assert "no bag of the class 'c'" in absent


def test_a_dominant_class_does_not_carry_the_verdict(report):
    y, proba = CLASSES[np.arange(N) % 10 // 8 * (1 + np.arange(N) % 2)], [[0.8, 0.1, 0.1]] * N
    baselines = {"Simple": estimate_accuracy(y, np.eye(3)[np.searchsorted(CLASSES, y)])}
    text = report(y=y, proba=proba, baselines=baselines).text("quality")
    assert "go by balanced accuracy" in text
    assert "Do not rely on it. It is clearly worse than “Simple”." in text
    assert "In balanced accuracy, this model is 67 points below “Simple”." in text
    proba = np.where(y[:, None] == "b", [0.1, 0.8, 0.1], proba)
    assert "But it misses most bags of c." in report(y=y, proba=proba).text("quality")


def test_a_cell_of_the_confusion_table_lists_its_bags(report):
    page = report(y=EXACT)
    expected = np.flatnonzero((TRUTH == 0) & (PROBA.argmax(axis=1) == 2))
    assert sorted(map(int, page.bags.id[page.data["cells"]["0-2"]])) == expected.tolist()
    assert f'title="a taken for c">{len(expected)}</button>' in page.source


def test_it_vouches_only_for_what_the_folds_held_out(report):
    X, y, groups, sites = scores[:90], EXACT[:90], np.arange(90) // 2, np.arange(90) // 30
    model = ConformalClassifier(KernelRidgeClassifier()).fit(X, y)
    with pytest.raises(ValueError, match="divide these groups"):
        report(model, X, y, groups=groups)
    with pytest.raises(ValueError, match="other examples"):
        report(model, X[::-1], y[::-1])
    assert "from a new site" not in report(model, X, y, sites=sites).text("quality")
    assert "nothing shows that groups" in report(groups=np.arange(N)).text("quality")
    page = report(model.fit(X, y, groups=groups, sites=sites), X, y, unit="slide")
    assert re.search(r"\d+% of slides from a new hospital", page.text("quality"))
    assert "had not seen that slide or that patient or that hospital" in page.text("method")
    assert "far too good" in report(proba=RIDGE.predict_proba(scores)).text("quality")


@pytest.mark.parametrize(
    ("sites", "expected"),
    [
        (np.where(TRUTH == 2, "h", np.arange(N) % 9), "of c come from one site, h."),
        (TRUTH * 10 + np.arange(N) % 10, "The site alone tells the class"),
    ],
)
def test_sites_that_give_the_class_away_are_pointed_out(sites, expected):
    assert expected in " ".join(Review(RIDGE, scores, EXACT, proba=PROBA, sites=sites).cautions)


def test_bags_of_an_unknown_site_draw_no_warning_about_groups(report):
    sites = np.array(["north", "south", "east", ""])[np.arange(N) % 4]
    proba = cross_val_proba(KernelRidgeClassifier(), scores, EXACT, sites=sites)
    assert "had not seen that bag or that site" in report(y=EXACT, proba=proba).source


def test_published_splits_give_the_figures_and_leave_some_untested(report):
    folds = make_folds([(range(200), range(200, N))], scores, EXACT, published=True)
    scored = cross_val_proba(KernelRidgeClassifier(), scores, EXACT, cv=folds)
    page = report(y=EXACT, scored=scored, estimate=estimate_accuracy(EXACT, scored))
    listed = [int(page.bags.id[place]) for cell in page.data["cells"].values() for place in cell]
    assert sorted(listed) == list(range(200, N))
    table = review_table(RIDGE, EXACT, proba=scored)
    assert set(table.predicted[:200]) == {""}
    assert table.label[:200].tolist() == EXACT[:200].tolist()


def test_another_cohort_may_have_a_class_that_the_model_lacks(report, network):
    y = [*EXACT[:11], "new"]
    page = report(network[0], Cohort.from_labels(BAGS, y), None, external=True)
    right = np.mean(network[0].predict(BAGS) == y)
    assert re.search(r"\d+%", page.text("quality"))[0] == f"{right:.0%}"
    assert "new 1 0%" in page.text("confusions")
    assert "never saw this bag" in page.text("evidence")
    assert len(page.evidence) == 12


def test_votes_are_shown_as_they_were_given(report):
    votes = pd.DataFrame({"ann": EXACT[:40], "bob": EXACT[:40], "cy": EXACT[40:80]})
    model = CrowdClassifier(KernelRidgeClassifier(), n_rounds=1).fit(scores[:40], votes)
    page = report(model, scores[:40], votes)
    for row, given in zip(map(int, page.bags.id), page.bags.votes, strict=True):
        said = {page.data["annotators"][who]: CLASSES[number] for who, (number,) in given}
        assert said == votes.loc[row].to_dict()
    expected = ["; ".join(sorted(set(row))) for row in votes.to_numpy()]
    assert review_table(model, votes).given.tolist() == expected
    assert "How the labels arose. They are votes." in page.text("quality")
    assert "cy 40" in page.text("method")
    long = votes.rename(index="s{}".format).rename_axis("task").reset_index()[::-1]
    ids = long.task[::-1]
    assert review_table(model, long, ids=ids).given.tolist() == expected
    with pytest.raises(ValueError, match="pass ids="):
        review_table(model, long)
    assert "3 annotators" in report(model, scores[:40], votes, external=True).text("method")


def test_several_labels(report):
    y = pd.DataFrame(SETS[:12], columns=CLASSES)
    model, proba = quick(MIMLClassifier).fit(BAGS, y), np.roll(SETS[:12], 1, axis=0) * 0.9
    page = report(model, BAGS, y, proba=proba, n_pictures=0)
    found = (SETS[:12] * proba > 0).sum() / SETS[:12].sum()
    assert f"{found:.0%} of the listed labels" in page.text("quality")
    silent = OutOfFold(0 * proba, make_folds(2, BAGS, y, sites=["one"] * 12, multi_label=True))
    text = report(model, BAGS, y, proba=silent, n_pictures=0).text("quality")
    assert "names no label" in text
    assert "All bags come from one site" in text
    with pytest.raises(ValueError, match="one true label"):
        review_table(model, y, proba=proba, audited={0: "a"})
    with pytest.raises(ValueError, match="proba has shape"):
        review_table(model, y, proba=proba[:, :2])


def test_evidence_comes_from_the_model_that_did_not_see_the_bag(report, network):
    model, proba = network
    page = report(model, BAGS, SETS[:12], proba=proba)
    for row, fold in enumerate(proba.folds.fold):
        expected, found = proba.models[fold].instance_scores(BAGS)[row], page.evidence[str(row)]
        assert {panel["number"] for panel in found["panels"]} >= {*np.flatnonzero(SETS[row])}
        for panel in found["panels"]:
            best = np.argsort(-expected[:, panel["number"]], kind="stable")
            best = best[: max(2, len(panel["best"]))]
            assert_allclose(panel["best"], np.c_[best, expected[best, panel["number"]]], 0.05, 1e-6)
        assert "no coordinates" in found["remark"]
    stored = report(model, BAGS, SETS[:12], proba=pickle.loads(pickle.dumps(proba)), n_pictures=3)
    assert stored.evidence == {name: page.evidence[name] for name in page.bags.id[:3]}


def test_the_last_step_of_a_pipeline_brings_its_folds(report):
    last = ConformalClassifier(quick(MIPLClassifier), cv=2)
    model = make_pipeline(InstanceTransformer(PCA(1)), last).fit(BAGS, EXACT[:12])
    best = report(model, BAGS, EXACT[:12]).evidence["0"]["panels"][0]
    unseen = last.oof_proba_.models[last.oof_proba_.folds.fold[0]]
    expected = unseen.instance_scores(model[0].transform(BAGS))[0][:, best["number"]]
    assert best["best"][0][1] == pytest.approx(expected.max(), rel=0.05)
    model = make_pipeline(SelectKBest(k=2), ConformalClassifier(KernelRidgeClassifier(), cv=2))
    with pytest.raises(ValueError, match="SelectKBest was fitted on every fold"):
        review_table(model.fit(scores[:30], EXACT[:30]), EXACT[:30])


def test_evidence_lies_on_the_segments_of_an_image(report):
    images = np.zeros((4, 16, 24, 3))
    images[:, :, 12:], y = rng.random((4, 1, 1, 3)), list("abab")
    model = make_pipeline(KMeansSeg(), quick(MIPLClassifier)).fit(images, y)
    found = report(model, images, y, proba=model.predict_proba(images)).evidence["1"]
    assert Image.open(io.BytesIO(base64.b64decode(found["picture"]))).size == (24, 16)
    edges = np.frombuffer(base64.b64decode(found["edges"]), "<u2").reshape(-1, 4)
    values = np.frombuffer(base64.b64decode(found["panels"][0]["values"]), "i1")
    bag = model[0].transform(images[[1]])
    expected = model[-1].instance_scores(bag)[0][:, found["panels"][0]["number"]]
    corners = np.rint(edges[:, :2] / 65535 * [16, 24]).astype(int)
    painted = bag.regions[0].paint(expected)[*corners.T]
    assert_allclose(values / 127 * found["peak"], painted, atol=found["peak"] / 100)


def test_tiles_are_read_from_the_scans_that_are_still_there(report, tmp_path):
    stains = {"s0": "pink", "s1": "blue", "s2": "pink", "s3": "blue"}
    for name, stain in stains.items():
        write_scan(tmp_path / "scans" / f"{name}.tiff", stain)
    extract_features(tmp_path / "scans", tmp_path / "f", MEAN_COLOUR, tile_size=64, verbose=0)
    cohort = load_cohort(
        tmp_path / "f", pd.DataFrame({"slide": [*stains], "label": stains.values()})
    )
    model = quick(MIPLClassifier).fit(cohort.data, cohort.y)
    (tmp_path / "scans" / "s2.tiff").unlink()
    with h5py.File(tmp_path / "f" / "s3.h5", "a") as file:
        del file["coords"]
        file["coords"] = np.zeros((1, 2))
    cohort = load_cohort(
        tmp_path / "f", pd.DataFrame({"slide": [*stains], "label": stains.values()})
    )
    page = report(model, cohort, None, external=True, notes=[f"See '{tmp_path}/a b/sheet.csv'."])
    tiles = [
        Image.open(io.BytesIO(base64.b64decode(t))) for t in page.evidence["s1"]["tiles"].values()
    ]
    assert_allclose(
        np.max([tile.getpixel((9, 9)) for tile in tiles], axis=0), STAINS["blue"], atol=6
    )
    assert page.evidence["s1"]["mpp"] == 0.5
    assert (
        "cut from the overview. Name the folder of the scans with slides="
        in page.evidence["s2"]["remark"]
    )
    assert "coordinates of its tiles are faulty" in page.evidence["s3"]["remark"]
    assert tmp_path.name not in page.source
    assert "See 'sheet.csv'." in page.text("quality")


def test_ids_that_are_paths_lose_their_folders(report):
    page = report(ids=[f"/home/jo/{n % 2}/s{n // 2}.svs" for n in range(N)])
    assert {"0/s0.svs", "1/s0.svs"} < set(page.bags.id)
    assert "home/jo" not in page.source


def test_labels_that_the_model_contradicts_are_counted():
    y, proba = [*CLASSES[PROBA.argmax(axis=1)]], np.eye(3)[PROBA.argmax(axis=1)] * 0.997 + 0.001
    y[:40] = CLASSES[PROBA.argmin(axis=1)][:40]
    assert "For 40 bags the true class" in " ".join(Review(RIDGE, scores, y, proba=proba).cautions)


def test_mistakes_are_named(tmp_path):
    (tmp_path / "r.html").touch()
    with pytest.raises(FileExistsError):
        write_report(RIDGE, Cohort.from_labels(scores, EXACT), tmp_path / "r.html", proba=PROBA)
    with pytest.raises(ValueError, match="cross_val_proba"):
        review_table(RIDGE, SETS)
    with pytest.raises(ValueError, match="id 'x' more than once"):
        review_table(RIDGE, SETS, proba=PROBA, ids=["x"] * N)
    with pytest.raises(ValueError, match="must name rows of y"):
        review_table(RIDGE, pd.Series(EXACT), proba=PROBA, audited=pd.Series({N: "a"}))
    with pytest.raises(ValueError, match="class 'z', but the model was fitted on"):
        review_table(RIDGE, Cohort.from_labels(scores, ["z", *EXACT[1:]]), proba=PROBA)
    with pytest.raises(ValueError, match="y is needed"):
        Review(RIDGE, scores, proba=PROBA)
