"""The HTML report in headless Chromium."""

import shutil
import sys
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.compilers import CLANG
from tests.support.processes import wait_until
from tests.support.python import CLIENT, write
from tests.support.stock import export_lcov


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in (
        "headless",
        "no-sandbox",
        "disable-background-networking",
        "remote-debugging-pipe",
    ):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def open_report(browser):
    def open_report(*arguments, **options):
        shmprof("report", "--html", "site", *arguments, **options)
        browser.get(Path("site/index.html").absolute().as_uri())

    yield open_report
    assert browser.get_log("browser") == []


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(one => one.textContent)"
    return browser.execute_script(script, selector)


def click(browser, selector):
    browser.find_element(By.CSS_SELECTOR, selector).click()


def follow(browser, selector, by=By.CSS_SELECTOR):
    """A click can return before the next page has begun to load."""
    browser.find_element(by, selector).click()
    wait_until(lambda: "/source-" in browser.current_url)
    wait_until(lambda: browser.execute_script("return document.readyState") == "complete")


def test_lists_sort_and_search(daemon, build, browser, open_report):
    run(build.sample(), env=daemon.env)
    run(build.driver(), "work 1000", env=daemon.env)
    open_report(env=daemon.env)
    names = ["driver.c", "sample.c", "sample_library.c", "seccomp.h"]
    assert texts(browser, "#files td.name") == names
    for reverse in (False, True):
        click(browser, "#files th:nth-child(3)")
        percents = [float(text[:-1]) for text in texts(browser, "#files td:nth-child(3)")]
        assert percents == sorted(set(percents), reverse=reverse)

    calls = [int(text) for text in texts(browser, "#functions td.number")]
    assert (calls, len(calls) > 15) == (sorted(calls, reverse=True), True)
    browser.find_element(By.ID, "search").send_keys("LIBRARY")
    assert texts(browser, "#files td.name") == ["sample_library.c"]
    browser.find_element(By.ID, "search").send_keys(" collatz")
    assert texts(browser, "#functions td")[::2] == ["collatz_steps", "100"]
    follow(browser, "#functions a")
    assert "collatz_steps" in browser.find_element(By.CSS_SELECTOR, ":target").text


def test_a_source_page_has_every_count_with_its_heat_and_branches(
    daemon, build, browser, open_report
):
    run(build.sample(), env=daemon.env)
    open_report(env=daemon.env)
    follow(browser, "sample.c", By.LINK_TEXT)
    expected = export_lcov(env=daemon.env)[0]["sample.c"]
    assert texts(browser, "td.code") == (PROGRAMS / "sample.c").read_text().splitlines()
    counts = dict(enumerate(texts(browser, "td.count"), 1))
    assert {line: int(text.replace(",", "")) for line, text in counts.items() if text} == expected[
        "DA"
    ]

    def colour(count):
        line = next(line for line, found in expected["DA"].items() if found == count)
        return browser.find_element(By.ID, f"L{line}").value_of_css_property("background-color")

    assert len({colour(0), colour(1), colour(100), "rgba(0, 0, 0, 0)"}) == 4
    taken = [tuple(map(int, text.split("/"))) for text in texts(browser, "td.branches")]
    branches = expected["BRDA"].values()
    assert [*map(sum, zip(*taken, strict=True))] == [sum(map(bool, branches)), len(branches)]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_markup_and_escapes_stay_text(daemon, browser, open_report, ending):
    name = "<img src=x onerror=alert(1)>'\"&amp;\x1b[31m.c"
    lines = ["\ufeff", "/* </td><script>alert(2)</script> \x1b]0;title\x07 \u202e \f */"]
    lines += ['int odd(void) __asm__("<b>odd</b>");', "int odd(void) { return 0; }"]
    lines += ["int main(void) { return odd(); }"]
    Path(name).write_bytes(ending.join(lines).encode() + b" /* caf\xe9 */")
    shmprof("cc", "--coverage", CLANG, "-w", name, "-o", "program")
    run("./program", env=daemon.env | {"SHMPROF_LABELS": "k=</p><script>alert(3)</script>"})
    open_report(env=daemon.env)
    assert texts(browser, "#files td.name") == [name.replace("\x1b", "\\x1b")]
    assert "<b>odd</b>" in texts(browser, "#functions td.name")
    assert "k=</p><script>alert(3)</script>" in texts(browser, "#period")[0]
    assert (len(texts(browser, "script")), texts(browser, "img, b")) == (2, [])

    follow(browser, "#files a")
    shown = texts(browser, "td.code")
    assert shown[:2] == [
        "",
        "/* </td><script>alert(2)</script> \\x1b]0;title\\x07 \\u202e \\x0c */",
    ]
    assert (shown[4].endswith("caf\\xe9 */"), texts(browser, "td.count")[3:]) == (True, ["1", "1"])
    assert texts(browser, "script, img, b") == []


def test_without_its_source_a_page_has_the_counts_and_old_pages_go(
    daemon, build, browser, open_report
):
    run(build.sample(), env=daemon.env)
    open_report(env=daemon.env)
    Path("site/mine.html").touch()
    open_report("--path-map", f"{PROGRAMS}=/moved", "--exclude", "sample.c", env=daemon.env)
    assert len([*Path("site").glob("*.html")]) == 3
    follow(browser, "#files a")
    assert "cannot be shown" in texts(browser, ".loss")[0]
    assert "100" in texts(browser, "td.count")


def test_what_ran_before_a_late_attach_is_unknown(daemon, browser, open_report):
    write("early.py", "LIMIT = 1\ndef later():\n    return LIMIT\n")
    write("main.py", "import early, shmprof.client\nshmprof.client.attach()\nearly.later()\n")
    run(sys.executable, "main.py", env=daemon.env | CLIENT)
    open_report(env=daemon.env)
    follow(browser, "early.py", By.LINK_TEXT)
    assert texts(browser, "td.count") == ["?", "?", "ran"]
