"""How quickly Chromium opens, sorts and filters a report on 10,000 slides. It needs selenium."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from lib.pages import markdown_table

from skmipl import Bags, MIPLClassifier
from skmipl.bags import Regions
from skmipl.datasets import Cohort, make_mipl_bags
from skmipl.report import write_report

N = 10_000
SET = "const field = byId('{}'); field.value = '{}'; field.dispatchEvent(new Event('{}'))"
ACTIONS = {
    "Sort by id": "document.querySelectorAll('#queue th button')[1].click()",
    "Filter by hospital": SET.format("filter-site", 3, "change"),
    "Search for an id": SET.format("filter", "99", "input"),
    "List a cell of the confusion table": "document.querySelector('#matrix button').click()",
}


def write(path):
    """Write a report on simulated slides of 100 tiles, with ids as long as those of TCGA."""
    toy, rng = make_mipl_bags(n_bags=N, random_state=0), np.random.default_rng(0)
    corners = 256 * np.column_stack(np.divmod(np.arange(100), 10))
    regions = Regions(np.c_[corners, corners + 256], (2560, 2560))
    X = Bags([rng.choice(bag, 100) for bag in toy.data]).with_regions([regions] * N)
    ids = [f"TCGA-{n:04}-01Z-00-DX1.{rng.bytes(19).hex()}" for n in range(N)]
    about = {"ids": ids, "groups": np.arange(N) // 2, "sites": np.arange(N) // 400}
    model = MIPLClassifier(max_epochs=5).fit(X[:300], toy.candidates[:300])
    cohort = Cohort.from_labels(X, toy.candidates, **about)
    return write_report(model, cohort, path, external=True, unit="slide")


def seconds(browser, action, *arguments):
    """Return the CPU time of the page's process, until two frames have been drawn."""

    def used():
        metrics = browser.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "ProcessTime")

    before = used()
    action(*arguments)
    browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")
    return used() - before


def table():
    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    from chromium import Browser

    with tempfile.TemporaryDirectory() as folder, Browser() as browser:
        page, times = write(Path(folder) / "report.html"), []
        browser.get(page.as_uri())  # so that one process serves all the later visits
        browser.execute_cdp_cmd("Performance.enable", {})
        for _ in range(3):
            times.append([seconds(browser, browser.refresh)])
            times[-1] += [seconds(browser, browser.execute_script, js) for js in ACTIONS.values()]
        names = [f"Load the page, of {page.stat().st_size / 1e6:.0f} MB", *ACTIONS]
    rows = [[name, f"{time:.2f}"] for name, time in zip(names, np.median(times, 0), strict=True)]
    return markdown_table([f"On {N:,} slides", "CPU seconds, median of three"], rows)


TABLES = {"report-in-a-browser": table}
