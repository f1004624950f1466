"""A headless browser that stays off the network."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.support.ui import WebDriverWait


class Browser(webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        quiet = "gpu quic background-networking component-update sync dev-shm-usage"
        flags = ["--headless", "--window-size=1280,900", *(f"--disable-{x}" for x in quiet.split())]
        for flag in flags + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE", "performance": "ALL"})
        super().__init__(options, webdriver.ChromeService(shutil.which("chromedriver")))

    def all(self, selector):
        return self.find_elements("css selector", selector)

    def one(self, selector):
        return WebDriverWait(self, 20, 0.02).until(lambda _: self.all(selector))[0]

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.innerText)"
        return self.execute_script(script, selector)

    def listed(self):
        return self.texts("#queue tbody td:nth-child(2)")

    def download(self, folder):
        where = {"behavior": "allow", "downloadPath": str(folder)}
        self.execute_cdp_cmd("Browser.setDownloadBehavior", where)
        self.one("#download").click()
        WebDriverWait(self, 20, 0.02).until(lambda _: (folder / "corrections.csv").exists())
        return folder / "corrections.csv"
