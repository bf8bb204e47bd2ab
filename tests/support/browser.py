"""Headless Chromium, which can reach nothing but files and loopback."""

import shutil

from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.support.processes import wait_until

_FLAGS = ["headless", "no-sandbox", "disable-background-networking", "remote-debugging-pipe"]
_FLAGS += ["no-proxy-server", "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
_AFTER_A_FRAME = "requestAnimationFrame(() => setTimeout(arguments[0]))"


class Browser(webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in _FLAGS:
            options.add_argument(f"--{flag}")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        super().__init__(options, webdriver.ChromeService(shutil.which("chromedriver")))
        self.resize(1200, 800)

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def prefer(self, theme):
        feature = {"name": "prefers-color-scheme", "value": theme}
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})

    def one(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(one => one.textContent)"
        return self.execute_script(script, selector)

    def settle(self):
        self.execute_async_script(_AFTER_A_FRAME)

    def click(self, selector):
        self.one(selector).click()
        self.settle()

    def press(self, keys):
        webdriver.ActionChains(self, duration=0).send_keys(keys).perform()

    def link(self, text):
        return wait_until(lambda: self.find_elements(By.LINK_TEXT, text))[0]

    def open_source(self, link_text):
        """A click can return before the next page has begun to load."""
        self.link(link_text).click()
        wait_until(lambda: "/source-" in self.current_url and self.texts(".row"))

    def counts(self):
        """By line, once all lines are drawn."""
        wait_until(lambda: not self.texts(".block:empty"))
        pairs = zip(self.texts(".row .line"), self.texts(".row .count"), strict=True)
        return {int(line): text.replace(",", "") for line, text in pairs if text}

    def is_in_sight(self, selector):
        """Whether its middle is on the screen, with nothing in front of it."""
        script = """const one = document.querySelector(arguments[0]);
            const {left, top, width, height} = one.getBoundingClientRect();
            return one.contains(document.elementFromPoint(left + width / 2, top + height / 2))"""
        return self.execute_script(script, selector)

    def errors(self):
        """The scripts' own. A request that fails is no error of theirs."""
        severe = (one for one in self.get_log("browser") if one["level"] == "SEVERE")
        return [one for one in severe if one["source"] != "network"]
