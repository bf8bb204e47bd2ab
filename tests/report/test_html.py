"""The static report in headless Chromium."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from selenium.webdriver.common.keys import Keys

from shmprof.mapping.coverage import FileCoverage, Function, as_rows
from shmprof.mapping.remarks import Remarks
from shmprof.mapping.totals import Summary
from shmprof.report.html.site import Site
from shmprof.report.report import File, Heading, Report
from tests.support.commands import PROGRAMS, error_of, run, shmprof
from tests.support.compilers import CLANG
from tests.support.pages import open_shop
from tests.support.processes import wait_until
from tests.support.projects import commit
from tests.support.python import CLIENT, write
from tests.support.stock import export_lcov


@pytest.fixture
def open_report(browser):
    def open_report(*arguments, **options):
        shmprof("report", "--html", "site", *arguments, **options)
        browser.get("about:blank")
        browser.get(Path("site/index.html").absolute().as_uri())

    return open_report


@pytest.fixture
def open_counts(browser):
    """Shows the first page of a report on files with these counts, by their names."""

    def open_counts(counts, root="/project"):
        files = [File(f"{root}/{name}", name, one, Summary.of(one)) for name, one in counts.items()]
        total = Summary.sum(file.summary for file in files)
        heading = Heading((0, 1), False, ["web{env=test}"], Remarks())
        browser.get(
            Path(Site(Report(heading, root, files, total)).write("site")).absolute().as_uri()
        )

    return open_counts


def with_lines(hit, missed, **more):
    rows = [(line + 1, int(line < hit)) for line in range(hit + missed)]
    return FileCoverage(as_rows(rows, 2), **more)


def names(browser, table="files"):
    return browser.texts(f"#{table} td.name a")


def notes(browser, line):
    return browser.texts(f"#L{line} .notes .chip")


def selected(browser):
    return int(browser.texts(".selected .line")[0])


@pytest.mark.wide
def test_folders_add_up_and_empty_files_stay_last_in_any_order(browser, open_counts):
    sizes = {"a.c": (0, 0), "b.c": (1, 3), "lib/c.c": (90, 10), "lib/x/y/d.c": (1, 1)}
    open_counts({name: with_lines(*size) for name, size in sizes.items()})
    assert (browser.title, names(browser)) == ("Coverage of project", ["lib/", "b.c", "a.c"])
    assert browser.texts("#files td.share")[0] == "91/10289.2%"
    for key, first in [("missed", "lib/"), ("missed", "b.c"), ("lines", "b.c"), ("lines", "lib/")]:
        browser.click(f"[data-sort={key}]")
        assert names(browser)[::2] == [first, "a.c"]
    browser.click("#files a.folder")
    assert (names(browser), browser.texts("#total-lines span")) == (["c.c", "x/y/"], ["91 of 102"])
    browser.click("#to-files")
    assert names(browser) == ["c.c", "x/y/d.c"]
    browser.open_source("x/y/d.c")
    browser.press("u")
    wait_until(lambda: names(browser) == ["d.c"])


def test_files_from_all_over_go_by_the_name_of_their_process(browser, open_counts):
    open_counts({"etc/a.py": with_lines(1, 0), "srv/b.py": with_lines(1, 0)}, root="/")
    assert browser.title == "Coverage of web"


@pytest.mark.wide
def test_a_search_finds_any_function_and_back_returns_to_the_same_place(browser, open_counts):
    functions = [Function(at, f"work{at}", at, at, True) for at in range(1, 1001)]
    open_counts({"a.c": with_lines(1000, 0, function_rows=functions)})
    browser.press("/WORK100 a.c")
    assert names(browser, "functions") == ["work1000", "work100"]
    browser.press(Keys.BACKSPACE * 7)
    browser.click("#to-functions")
    browser.click("[data-sort=calls]")
    stay_at_the_end = """const list = document.querySelector("#list");
        const go = () => list.textContent.includes("work400") || scrollTo(0, 1e6);
        new MutationObserver(go).observe(list, {childList: true, subtree: true}), go()"""
    browser.execute_script(stay_at_the_end)  # as with End held down, the end never leaves the view
    browser.execute_script(
        "arguments[0].scrollIntoView({block: 'center'})", browser.link("work400")
    )
    before = browser.execute_script("onunload = () => {}; return scrollY")  # which keeps no copy
    browser.open_source("work400")
    assert (selected(browser), browser.is_in_sight("#L400")) == (400, True)
    browser.back()
    assert browser.one("#search").get_attribute("value") == "WORK"
    assert (names(browser, "functions")[0], browser.execute_script("return scrollY")) == (
        "work1",
        before,
    )


@pytest.mark.wide
def test_keys_and_buttons_go_from_miss_to_miss_below_a_header_that_stays(browser, open_counts):
    missed = {700, 701, 703, 1200, 2990}
    rows = as_rows([(at, int(at not in missed)) for at in range(1, 3001) if at != 702], 2)
    arms = as_rows([(2000, 0, 0, 1), (2000, 0, 1, 0)], 4)
    open_counts({"a.c": FileCoverage(rows, arms, text=b"code();\n" * 3000)})
    browser.open_source("a.c")
    for key, line in zip("nnnnnpjk", [700, 1200, 2000, 2990, 700, 2990, 2991, 2990], strict=True):
        browser.press(key)
        browser.settle()
        assert (selected(browser), browser.is_in_sight(f"#L{line}")) == (line, True)
    browser.click("#previous")
    assert (selected(browser), browser.texts("#position")) == (2000, ["3 of 4"])
    assert (browser.is_in_sight("#next"), len(browser.texts(".at-missed"))) == (True, 3)
    browser.click(".at-missed")
    assert selected(browser) == 700
    assert len(browser.counts()) == 2999
    stops = "return [...document.querySelectorAll('#source *')].filter(one => one.tabIndex >= 0)"
    assert browser.execute_script(stops) == []


def test_the_keyboard_goes_from_function_to_function(browser, open_counts):
    functions = [Function(at, f"work{at}", at, 1, True) for at in (2, 4, 6)]
    open_counts({"a.c": with_lines(7, 1, function_rows=functions)})
    browser.open_source("a.c")
    browser.press("f" + Keys.DOWN * 2 + Keys.ENTER)
    assert browser.texts("#about-function code") == ["work4"]
    browser.press("n")
    assert selected(browser) == 8


@pytest.mark.parametrize("width", [400, 800])
def test_a_narrow_page_needs_no_sideways_scrolling(browser, open_counts, width):
    name = "a_long_name_" * 8
    counts = with_lines(1, 1, function_rows=[Function(1, name, 2, 1, True)], text=b"x" * 300)
    open_counts({f"{name}/{name}.c": counts, "b.c": counts})
    browser.resize(width, 700)
    spare = "const all = document.documentElement; return all.scrollWidth - all.clientWidth"
    for view in ("folders", "files", "functions"):
        browser.click(f"#to-{view}")
        assert browser.execute_script(spare) == 0
    browser.open_source(name)
    assert (browser.execute_script(spare), browser.texts("#L2 .sign")) == (0, ["✗"])


# For each kind of shop: what marks a line, and the notes that it has.
NOTES = {
    "c": {
        "amount > 100": ["✗ amount > 100 never true"],
        "// bought": ["✗ POSITIVE condition 1 never false"],
        "switch": ["✗ amount never outside the cases"],
    },
    "gcc": {
        "amount > 100": ["✗ never to line 5"],
        "switch": ["✗ case 2 never to line 12", "✗ never to line 15"],
    },
    "c++": {
        "template": ["✗ int buy<double>(double) never ran"],
        "auto refund": ["✗ sell(int)::$_0::operator()() const never ran"],
    },
    "rust": {
        "fn buy": ["✗ shop::buy::<f64> never ran"],
        "// sold": ["✗ shop::sell::{closure#0} never ran"],
    },
    "python": {"amount > 100": ["✗ never to line 7"], "for _": ["✗ never leaves the function"]},
}


@pytest.mark.breadth
@pytest.mark.parametrize("kind", NOTES)
def test_a_page_has_every_count_and_names_what_was_missed(daemon, browser, open_report, kind):
    shop = open_shop(kind)
    run(*shop.command, input="buy\n" * 7 + "sell\n", env=daemon.env)
    open_report(env=daemon.env)
    total = json.loads(shmprof("report", "--json", env=daemon.env).stdout)["total"]["functions"]
    browser.click("#to-functions")
    assert browser.texts("#total-functions span") == [f"{total['hit']} of {total['found']}"]
    assert len(names(browser, "functions")) == total["found"]
    assert browser.texts("#functions td.number")[0] == "7"
    assert re.fullmatch(r"\d{4}-\S+ \S+", browser.texts("#functions td.last")[0])

    browser.open_source(names(browser, "functions")[0])
    assert re.match(r".*(int|fn|def) buy\b", browser.texts(".selected .code")[0])
    assert browser.texts(".code") == shop.text.splitlines()
    (expected,) = export_lcov(env=daemon.env)[0].values()
    assert browser.counts() == {line: str(count) for line, count in expected["DA"].items()}
    assert (browser.counts()[shop.line("bought")], browser.counts()[shop.line("dear")]) == (
        "7",
        "0",
    )
    assert {words: notes(browser, shop.line(words)) for words in NOTES[kind]} == NOTES[kind]
    browser.press("b")
    taken = [re.search(r"(\d+) times?$", text) for text in browser.texts(".notes .chip")]
    assert sorted(int(one[1]) for one in taken if one) == sorted(
        filter(None, expected["BRDA"].values())
    )
    if kind == "c":
        assert notes(browser, shop.line("bought"))[0] == "POSITIVE condition 1 true 7 times"
        assert notes(browser, shop.line("case 1"))[0] == "case 1 taken 1 time"


def test_a_condition_is_named_after_characters_of_any_width(daemon, browser, open_report):
    Path("a.c").write_text("int main(int n, char **v) { /* é😀\x07 */ return n > 5 ? 1 : 0; }\n")
    shmprof("cc", "--coverage", CLANG, "a.c", "-o", "program")
    run("./program", env=daemon.env)
    open_report(env=daemon.env)
    browser.open_source("a.c")
    assert notes(browser, 1) == ["✗ n > 5 never true"]


def test_a_line_names_the_windows_that_ran_it(daemon, start, browser, open_report):
    shop = open_shop("c")
    server = start(*shop.command, env=daemon.env).do("sell")
    for name, requests in {"<i>both": ["buy", "sell"], "buys": ["buy"]}.items():
        shmprof("window", "start", name, env=daemon.env)
        server.do(*requests)
        shmprof("window", "stop", name, env=daemon.env)
    open_report(env=daemon.env)
    browser.open_source("shop.c")
    for words, windows in {"bought": ["<i>both", "buys"], "sold": ["<i>both"], "dear": []}.items():
        browser.click(f"#L{shop.line(words)} .count")
        assert browser.texts("#about-windows .chip") == windows
    open_report("--no-windows", env=daemon.env)
    browser.open_source("shop.c")
    browser.click(f"#L{shop.line('bought')} .count")
    assert (browser.texts("#about-line dd"), browser.texts("#about-windows")) == (
        ["ran 2 times"],
        [],
    )


def test_a_line_names_its_tests_and_no_hidden_set_up(browser, open_report):
    write("shop.py", "LIMIT = 1\ndef price():\n    return 5\ndef tax():\n    return 1\n")
    write("test_shop.py", "import shop\ndef test_a(): shop.price()\ndef test_b(): shop.tax()\n")
    run(sys.executable, "-m", "pytest", "--shmprof", "-p", "no:cacheprovider")
    open_report("shmprof.snapshot")
    browser.open_source("shop.py")
    for line, tests in {1: ["a set-up that tests share"], 5: ["test_shop.py::test_b"]}.items():
        browser.click(f"#L{line} .count")
        assert browser.texts("#about-windows .chip") == tests


def test_what_never_ran_is_listed_with_how_long_it_was_watched(daemon, browser, open_report):
    run(*open_shop("c").command, input="buy\n", env=daemon.env)
    open_report("--never-run", env=daemon.env)
    assert (names(browser, "functions"), browser.texts("td.last")) == (["sell"], ["never"])
    assert "The code was watched for" in browser.texts("#closing")[0]


def test_markdown_keeps_how_long_the_code_was_watched_below_a_list_that_is_cut():
    write("idle.py", "".join(f"def {'idle' * 20}{at}():\n    pass\n" for at in range(700)))
    shmprof("run", "--python", "--", sys.executable, "idle.py")
    said = shmprof("report", "--never-run", "--markdown", "shmprof.snapshot").stdout
    assert len(said.encode()) <= 60_000
    assert re.search(r"rows do not fit.*\n\n +The code was watched.*\n +700 of 700 functions", said)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_markup_and_escapes_stay_text(daemon, browser, open_report, ending):
    name = "<img src=x onerror=alert(1)>'\"&amp;\x1b[31m.c"
    lines = ["\ufeff", "/* <!-- </script><script>alert(2)</script> \x1b]0;title\x07 \u202e \f */"]
    lines += ['int odd(void) __asm__("<b>odd</b>");', "int odd(void) { return 0; }"]
    lines += ["int main(void) { return odd(); }"]
    Path(name).write_bytes(ending.join(lines).encode() + b" /* caf\xe9 */")
    shmprof("cc", "--coverage", CLANG, "-w", name, "-o", "program")
    run("./program", env=daemon.env | {"SHMPROF_LABELS": "k=</p><script>alert(3)</script>"})
    open_report(env=daemon.env)
    assert names(browser) == [name.replace("\x1b", "\\x1b")]
    assert "k=</p><script>alert(3)</script>" in browser.texts("#period")[0]
    browser.click("#to-functions")
    assert (len(browser.texts("script")), browser.texts("img, b")) == (2, [])

    browser.open_source("<b>odd</b>")
    shown = browser.texts(".code")
    assert shown[:2] == [
        "",
        "/* <!-- </script><script>alert(2)</script> \\x1b]0;title\\x07 \\u202e \\x0c */",
    ]
    assert (shown[4].endswith("caf\\xe9 */"), browser.counts()) == (True, {4: "1", 5: "1"})
    assert (len(browser.texts("script")), browser.texts("img, b")) == (2, [])


def test_without_its_source_a_page_has_the_counts_and_old_pages_go(daemon, browser, open_report):
    sources = [shutil.copy(PROGRAMS / name, ".") for name in ("sample.c", "sample_library.c")]
    shmprof("cc", "--coverage", CLANG, *sources, "-o", "program")
    run("./program", env=daemon.env)
    open_report(env=daemon.env)
    Path("site/mine.html").touch()
    Path("sample_library.c").unlink()
    open_report("--exclude", "sample.c", env=daemon.env)
    assert len([*Path("site").glob("*.html")]) == 3
    browser.open_source("sample_library.c")
    assert "The source was not found" in browser.texts("#problem.loss")[0]
    assert "100" in browser.counts().values()


def test_pages_keep_their_names_between_builds_and_replace_nothing_of_the_user():
    for top in ("one", "two"):
        write(f"{top}/src/main.c", "int main(void) { return 0; }\n")
        write(f"{top}/site/report.css", "mine")
        shmprof("cc", "--coverage", CLANG, "src/main.c", "-o", "program", cwd=top)
        shmprof("run", "--", "./program", cwd=top)
        shmprof("report", "--html", "site", "shmprof.snapshot", cwd=top)
    first, second = ({one.name for one in Path(top, "site").iterdir()} for top in ("one", "two"))
    assert (first, Path("one/site/report.css").read_text()) == (second, "mine")
    for name in ("index.html", "shmprof.css"):
        write(f"{name}-site/{name}", "mine")
        write(f"{name}-site/functions.js", "mine too")
        said = error_of("report", "--html", f"{name}-site", "one/shmprof.snapshot")
        assert (
            f"{name} is not from a report" in said,
            Path(f"{name}-site/{name}").read_text(),
        ) == (True, "mine")


def test_what_ran_before_a_late_attach_is_unknown(daemon, browser, open_report):
    write("early.py", "LIMIT = 1\ndef later():\n    return LIMIT\n")
    write("main.py", "import early, shmprof.client\nshmprof.client.attach()\nearly.later()\n")
    run(sys.executable, "main.py", env=daemon.env | CLIENT)
    open_report(env=daemon.env)
    browser.open_source("early.py")
    assert browser.counts() == {1: "?", 2: "?", 3: "ran"}


# In each, «s…» is a string, «c…» a comment, «k…» a keyword and «n…» a number.
COLOURED = {
    "a.cpp": """«k#include» «s<b>»
«kint» if2 = «n1'000» + «s'"'»; «c/* "if»
«c<i> */» «kreturn» «s"\\" // &lt;"» «sR"x()")x"»; «c// it's»
«c/* never closed»""",
    "a.rs": """«kfn» f<'a>(x: &'a u8) { «s'"'»; «sr#"a"b"#»; «n0»..«n1.5e-3»; «s"two»
«slines"» }""",
    "a.py": """«kdef» f(x1=«s'#'»): «c# "not»
    «s'''it's»

«sif'''» // «n0x1f»""",
    "a.go": """«kfunc» f() { «s`a"»
«s// b`» + «s"c"» } «c// d»""",
    "a.txt": 'if "plain" 1',
}


@pytest.mark.breadth
@pytest.mark.parametrize("name", COLOURED)
def test_the_text_is_coloured_by_its_language(browser, open_counts, name):
    text = re.sub("«.|»", "", COLOURED[name])
    open_counts({name: FileCoverage(text=text.encode())})
    browser.open_source(name)
    assert browser.texts(".code") == text.split("\n")
    for style in "cksn":
        assert browser.texts(f".code .{style}") == re.findall(f"«{style}(.*?)»", COLOURED[name])


def test_a_line_shows_which_of_its_conditions_have_not_decided(browser, open_counts):
    rows = as_rows([(1, 0, 0, 1), (1, 0, 1, 0), (3, 0, 0, 1), (3, 0, 1, 1)], 4)
    open_counts({"a.c": FileCoverage(text=b"a && b\n;\nc || d\n", condition_rows=rows)})
    browser.open_source("a.c")
    assert browser.texts(".notes") == ["✗ MC/DC condition 2: not shown to decide alone"]
    assert "3/4" in browser.texts("#total-conditions")[0]


def test_a_problem_is_no_loss_when_the_text_is_shown(browser, open_counts):
    open_counts(
        {"a.c": FileCoverage(text="// coding: hex é\n".encode(), problem="It is from <git>.")}
    )
    browser.open_source("a.c")
    assert (browser.texts("#problem.quiet"), browser.texts(".loss")) == (["It is from <git>."], [])


def test_a_change_leads_to_its_marked_lines(browser, open_report):
    name, old = "<b>.c", "int main(int argc, char **argv) {\n    return 0;\n}\n"
    commit(".", {name: old}, "v1")
    write(name, old.replace("{\n", "{\n    if (argc > 1)\n        return 1;\n"))
    shmprof("cc", "--coverage", CLANG, name, "-o", "program")
    shmprof("run", "--", "./program")
    write("new.c", "int new(void) { return 1; }\n")
    open_report("--diff", "v1", status=1)
    assert "nothing loaded new.c" in browser.texts(".failed")[0]
    assert browser.texts("#change tbody a") == [name, "3", "2"]
    assert browser.texts("#change tfoot small") == ["1/2", "1/2"]
    browser.open_source("3")
    assert browser.texts(".row.changed .line") == ["2", "3"]
    assert browser.texts(".missed.selected .code") == ["        return 1;"]
