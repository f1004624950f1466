import json
import os
import shutil

import numpy as np
import pytest
from helpers import quick
from scipy.special import softmax

from skmipl import MIPLClassifier
from skmipl.datasets import make_candidates
from skmipl.report import review_table, write_report
from skmipl.uncertainty import estimate_accuracy, review_order

N = 3000
CLASSES = np.array(["</script><i>a", "b & c", "d"])
rng = np.random.default_rng(0)
scores = 2 * rng.normal(size=(N, 3))
proba, truth = softmax(scores, axis=1), (scores + rng.gumbel(size=(N, 3))).argmax(axis=1)
X, y = rng.normal(size=(N, 3, 2)), make_candidates(truth, random_state=0)
IDS = [f"<img src=x>{row}" for row in range(N)]


@pytest.fixture(scope="module")
def model():
    return quick(MIPLClassifier, classes=CLASSES).fit(X[:30], y[:30])


@pytest.fixture(scope="module")
def page(model, tmp_path_factory):
    path, sites = tmp_path_factory.mktemp("report") / "report.html", np.where(truth, "many", "one")
    return write_report(model, X, y, path, proba=proba, ids=IDS, sites=sites, n_pictures=2)


def test_the_table_follows_the_review_queue(model):
    table = review_table(model, y, proba=proba)
    assert table.sort_values("review_rank").id.tolist() == review_order(y, proba).tolist()
    assert table.label.tolist() == CLASSES[(y * proba).argmax(axis=1)].tolist()
    with pytest.raises(ValueError, match="cross_val_proba"):
        review_table(model, y)


def test_the_page_states_the_estimate_and_is_not_overwritten(model, page):
    assert f"<strong>{estimate_accuracy(y, proba).estimate:.0%}" in page.read_text(encoding="utf-8")
    with pytest.raises(FileExistsError):
        write_report(model, X, y, page, proba=proba)


@pytest.mark.parametrize(
    ("sites", "expected"),
    [
        (np.where(truth == 2, "h", np.arange(N) % 9), "come from one site, &#39;h&#39;"),
        (truth * 10 + np.arange(N) % 10, "The site alone tells the class"),
        (np.arange(N) % 9, "found nothing"),
    ],
)
def test_sites_that_give_the_class_away_are_pointed_out(model, tmp_path, sites, expected):
    about = {"proba": proba, "groups": range(N), "sites": sites, "n_pictures": 0}
    path = write_report(model, X, np.eye(3)[truth], tmp_path / "r.html", **about)
    assert expected in path.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("Chromium and its driver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    quiet = "gpu quic background-networking component-update sync dev-shm-usage"
    flags = ["--headless", "--window-size=1280,800", *(f"--disable-{x}" for x in quiet.split())]
    for flag in flags + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield started


def test_in_a_browser(browser, page):
    def find(selector):
        return browser.find_elements("css selector", selector)

    def shown():
        return [cell.text for cell in find("#queue tbody td:nth-child(2)")[:3]]

    def overflows():
        return browser.execute_script(
            "return document.body.scrollWidth > document.body.clientWidth"
        )

    browser.get(page.as_uri())
    queue = [IDS[row] for row in review_order(y, proba)]
    order = [section.get_attribute("id") for section in find("section")]
    assert order == ["quality", "confusions", "review", "evidence", "warnings"]
    assert shown() == queue[:3]
    assert [image.get_property("naturalWidth") > 0 for image in find("img")] == [True, True]
    assert not find("i")
    find("#next")[0].click()
    assert shown() == queue[25:28]
    find("#queue th")[1].click()
    assert shown() == IDS[:3]
    find("#filter")[0].send_keys("X>299")
    assert shown() == [IDS[299], IDS[2990], IDS[2991]]
    assert not overflows()

    a4 = {"width": 700, "height": 1000, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", a4)
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    assert not overflows()
    assert not find("#filter")[0].is_displayed()

    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = [e["params"] for e in events if e["method"] == "Network.requestWillBeSent"]
    urls = {r["request"]["url"] for r in asked if r["documentURL"] == page.as_uri()}
    assert {url for url in urls if not url.startswith("data:")} == {page.as_uri()}
