import json
import shutil

import numpy as np
import pandas as pd
import pytest
from chromium import Browser
from helpers import quick
from selenium import webdriver
from selenium.webdriver.support.ui import Select

from skmipl import Bags, KernelRidgeClassifier, MIMLClassifier, MIPLClassifier
from skmipl._command import main
from skmipl.bags import Regions
from skmipl.datasets import Cohort
from skmipl.report import _page, write_report

CLASSES = np.array(["</script><i>a", "=b & c", "透明细胞癌"])
N, rng = 60, np.random.default_rng(0)
TRUTH = np.arange(N) % 3
X = rng.normal(size=(N, 6, 3)) + 2 * np.eye(3)[TRUTH, None]
IDS = [f"<img src=x>TCGA-BA-{row}" for row in range(N)]
SITES = np.where(np.arange(N) < 6, "BA", "BAY")


@pytest.fixture(scope="module")
def started():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("Chromium and its driver are not installed")
    with Browser() as browser:
        yield browser


@pytest.fixture
def browser(started):
    """Fail on any error of a script, and on any request to a network."""
    yield started
    errors = [entry["message"] for entry in started.get_log("browser")]
    assert [error for error in errors if "FILE_NOT_FOUND" not in error] == []
    events = [json.loads(entry["message"])["message"] for entry in started.get_log("performance")]
    asked = [e["params"] for e in events if e["method"] == "Network.requestWillBeSent"]
    urls = [r["request"]["url"] for r in asked if r["documentURL"].startswith("file:")]
    assert {url.partition(":")[0] for url in urls} <= {"file", "data", "blob"}


@pytest.fixture(scope="module")
def write():
    corners = 10 * np.column_stack(np.divmod(np.arange(6), 3))
    bags = Bags(X).with_regions([Regions(np.c_[corners, corners + 10], (20, 30))] * N)
    cohort = Cohort.from_labels(bags, CLASSES[TRUTH], ids=IDS, sites=SITES)
    model = quick(MIPLClassifier).fit(bags, CLASSES[TRUTH])
    return lambda path, **options: write_report(model, cohort, path, external=True, **options)


def test_the_review_goes_round(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = ["=1+1", "007", "切片, '3'", *(f"s{row}" for row in range(3, N))]
    (tmp_path / "f").mkdir()
    for name, bag in zip(ids, X, strict=True):
        np.save(f"f/{name}.npy", bag)
    other = CLASSES[(TRUTH + 1 + np.arange(N) % 2) % 3]
    sets = np.where(
        np.arange(N) < 40, np.char.add(np.char.add(CLASSES[TRUTH], "; "), other), CLASSES[TRUTH]
    )
    pd.DataFrame({"slide_id": ids, "label": sets}).to_csv("labels.csv", index=False)

    def fit(out, *more):
        line = f"fit f --labels labels.csv --estimator KernelRidge --quiet --out {out}"
        assert main([*line.split(), *more]) == 0
        browser.get((tmp_path / out / "report.html").as_uri())
        table = pd.read_csv(f"{out}/labels.csv", dtype={"id": str})
        return table.replace("^'=", "=", regex=True).set_index("id").loc[ids]

    def find(name):
        browser.one("#filter").clear()
        browser.one("#filter").send_keys(name)

    first = fit("one")
    find(ids[0])
    Select(browser.one("#queue tbody select")).select_by_index(3)  # not among its candidates
    find(ids[1])
    browser.all("#options input")[1].click()
    find(ids[2])
    browser.one("#queue tbody .answer button").click()
    find("s59")
    browser.one("#confirm").click()
    browser.one("#undo").click()
    browser.refresh()
    assert "reviewed 3 slides" in browser.one("#progress").text
    corrections = browser.download(tmp_path / "first")
    assert '"\'=1+1"' in corrections.read_text(encoding="utf-8")

    second = fit("two", "--corrections", str(corrections))
    expected = {ids[0]: CLASSES[2], ids[1]: CLASSES[1], ids[2]: first.label[ids[2]]}
    assert second.label[second.verified].to_dict() == expected
    assert second.given[3:].tolist() == first.given[3:].tolist()
    assert "narrowed for 2 and overruled for 1" in browser.one("#changes").text
    assert "overruled the label of 1 slide" in browser.one("#warnings").text
    assert "reviewed none" in browser.one("#progress").text
    browser.one("#queue tbody .answer button").click()
    assert len(pd.read_csv(browser.download(tmp_path / "second"))) == 4


def test_awkward_text_comes_back_from_the_download(browser, tmp_path):
    classes = ["NA", "a; b", "-1", "01", '"x", y', "'@z"]
    ids = ["'=1", "1.0", "1", "/home/jo/x/s.svs", "/home/jo/y/s.svs", "a\nb"]
    cohort = Cohort.from_labels(X[:6], np.eye(6, dtype=int), classes=classes, ids=ids)
    model = KernelRidgeClassifier(classes=classes).fit(cohort.data, cohort.y)
    browser.get(write_report(model, cohort, tmp_path / "r.html", external=True).as_uri())
    for row in range(6):
        browser.all("#queue tbody .answer button")[row].click()
    corrected = cohort.correct(browser.download(tmp_path))
    assert corrected.verified.all()
    assert corrected.target.tolist() == classes


def test_the_list_sorts_filters_and_prints(browser, write, tmp_path):
    browser.get(write(tmp_path / "r.html").as_uri())
    assert not browser.all("i, img")
    browser.all("#queue th button")[1].click()
    browser.one("#next").click()
    assert browser.listed() == IDS[15:30]
    Select(browser.one("#filter-site")).select_by_visible_text("BA")
    assert browser.listed() == IDS[:6]
    cell = browser.one("#matrix button")
    cell.click()
    assert f"of {cell.text} bags. Filtered from 60 by {CLASSES[0]}" in browser.one("#listed").text
    assert set(browser.listed()) <= set(IDS[::3])

    browser.one("#unfilter").click()
    Select(browser.one("#filter-site")).select_by_visible_text("BAY")
    browser.execute_script("dispatchEvent(new Event('beforeprint'))")
    assert browser.listed() == IDS[6:]
    for width, media in (375, "screen"), (768, "screen"), (700, "print"):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        assert browser.one("#queue tbody .link").size["height"] < 30
    assert "Site: BAY" in browser.one("#listed").text
    assert not browser.one("#filter").is_displayed()
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})


def test_evidence_is_drawn_from_the_folder_beside_the_page(browser, write, tmp_path, monkeypatch):
    monkeypatch.setattr(_page, "_IN_PAGE", 0)
    (folder := tmp_path / "a #1_files").mkdir()
    (folder / "mine.js").touch()
    write(tmp_path / "a #1.html", title="An earlier report")
    (earlier,) = set(folder.iterdir()) - {folder / "mine.js"}
    browser.get(write(tmp_path / "a #1.html", overwrite=True).as_uri())
    assert (earlier.exists(), (folder / "mine.js").exists()) == (False, True)
    browser.one("#viewer").send_keys("n")
    assert browser.one("#bag-id").text == browser.listed()[1]
    tile = browser.one(".tile")
    instance = int(tile.get_attribute("title").split()[1].strip(","))
    script = (
        "return document.querySelector('.heat').getContext('2d').getImageData(...arguments).data[3]"
    )
    opacity = [
        browser.execute_script(script, 160 + 333 * (n % 3), 160 + 333 * (n // 3), 1, 1)
        for n in range(6)
    ]
    assert opacity[instance] > 0
    tile.click()
    mark, whole = browser.one("#large .pointed").rect, browser.one("#large .map").rect
    assert round(3 * (mark["x"] - whole["x"]) / whole["width"]) == instance % 3
    assert round(2 * (mark["y"] - whole["y"]) / whole["height"]) == instance // 3
    browser.one("#close").click()
    webdriver.ActionChains(browser).click(browser.one("#opacity")).send_keys(
        webdriver.Keys.HOME
    ).perform()
    assert browser.one(".heat").value_of_css_property("opacity") == "0"
    shutil.rmtree(folder)
    browser.refresh()
    assert "must stay beside this page" in browser.one("#remark:not(:empty)").text


def test_several_labels_are_ticked(browser, tmp_path):
    cohort = Cohort.from_labels(X, [{"ab"[n % 2]} for n in range(N)], multi_label=True)
    model = quick(MIMLClassifier, classes=cohort.classes).fit(X, cohort.y)
    browser.get(write_report(model, cohort, tmp_path / "r.html", external=True).as_uri())
    assert "no coordinates" in browser.one("#remark:not(:empty)").text
    browser.one("#options input:not(:checked)").click()
    corrected = cohort.correct(browser.download(tmp_path))
    assert corrected.y[int(browser.one("#bag-id").text)].tolist() == [1, 1]
    for box in browser.all("#options input"):
        box.click()
    corrected = cohort.correct(browser.download(tmp_path / "none"))
    assert corrected.y[corrected.verified].tolist() == [[0, 0]]
