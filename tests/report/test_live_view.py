"""The live page's readings, which must stay those of a report whatever happens meanwhile."""

import asyncio
import json
import sys
from pathlib import Path

import pytest

from shmprof.control import Collector
from shmprof.mapping.finder import Finder
from shmprof.mapping.rules import PathRules
from shmprof.protocol.source import Selector
from shmprof.report.html.shell import page_of
from shmprof.web import view, watching
from tests.support.commands import SHMPROF, shmprof
from tests.support.compilers import CLANG
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.pages import open_shop
from tests.support.python import write

_INLINING = """\
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
static int rare(int letter) {
    return putchar(letter) < 0;
}
int main(void) {
    for (char line[99]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        if (line[0] == 'r')
            rare(' ');
        if (line[0] == 'f' && !fork())
            return 0;
        wait(0);
        puts("0");
    }
}
"""


class Page:
    """What an open page has. Each request gets a new reading."""

    def __init__(self, daemon, **choice):
        self._watcher = watching.Watcher(daemon.socket, Finder(), PathRules)
        self._selector, self._serial, self.files = Selector(**choice), 0, {}

    def _ask(self, page, draw, is_due=True):
        async def ask():
            if is_due:
                await self._watcher.hasten(self._selector)
            return json.loads(await self._watcher.show(self._selector, page, draw))

        return asyncio.run(ask())

    def index(self, is_due=True):
        answer = self._ask(
            watching.INDEX, lambda watch: watch.view.index_fields(self._serial, True), is_due
        )
        self._serial, kept = answer["serial"], {} if answer["isWhole"] else self.files
        self.files = kept | {one["name"]: one for one in answer["files"]}
        return answer

    def source(self, name):
        return self._ask(page_of(name), lambda watch: watch.view.file_fields(0, page_of(name)))

    def totals(self):
        self.index()
        return {name: one["totals"] for name, one in self.files.items()}

    def close(self):
        self._watcher._drop_all()
        self._watcher.close()


@pytest.fixture
def open_page(daemon):
    pages = []

    def open_page(**choice):
        pages.append(Page(daemon, **choice))
        pages[-1].index()
        return pages[-1]

    yield open_page
    for page in pages:
        page.close()


@pytest.mark.wide
def test_a_function_that_gcc_has_inlined_counts_once_it_has_run(daemon, start, open_page):
    write("a.c", _INLINING)
    shmprof("cc", "--coverage", Gcc(MAIN_GCC).cc, "-O2", "a.c", "-o", "a")
    server, page = start("./a", env=daemon.env).do("other"), open_page()
    assert page.totals()["a.c"][1] == [1, 2]
    server.do("rare")
    assert page.totals() == open_page().totals()
    assert page.totals()["a.c"][1] == [2, 2]


@pytest.mark.wide
def test_a_remark_that_comes_true_later_is_shown(daemon, start, open_page, monkeypatch):
    monkeypatch.setattr(view, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(view, "_RETRY_FACTOR", 0)
    write("a.c", _INLINING)
    shmprof("cc", "--coverage", CLANG, "a.c", "-o", "a")
    server, page = start("./a", env=daemon.env).do("other"), open_page()
    server.do("fork")
    page.index()
    assert "a forked" in str(page.index()["heading"]["remarks"])
    server.do("other")
    assert [page.index()["isWhole"] for _ in range(2)] == [False, False]


@pytest.mark.wide
def test_python_has_branches_just_where_a_report_has(daemon, start, open_page):
    shop = open_shop("python")
    server, page = start(*shop.command, env=daemon.env).do("buy"), open_page()
    write("other.py", "import sys\nif sys.argv:\n    pass\n")
    shmprof("run", "--python", "--name", "b", "--", sys.executable, "other.py", env=daemon.env)
    assert page.totals()["shop.py"][2] == [0, 0]
    server.do("sell")
    assert page.totals() == open_page().totals()


@pytest.mark.wide
def test_a_recording_of_python_has_the_totals_of_its_report(daemon, start, open_page):
    write("idle.py", "def never(one):\n    if one:\n        return 1\n")
    write("main.py", "import idle, sys\nfor line in sys.stdin:\n    print(0, flush=True)\n")
    command = [SHMPROF, "run", "--python", "--branch", "--counts", "--", sys.executable, "main.py"]
    server = start(*command, env=daemon.env).do("a")
    with Collector.connect(daemon.socket) as collector:
        collector.start_window("w")
        page = open_page(window="w")
        server.do("a")
        assert page.totals() == open_page(window="w").totals()
        assert page.index()["isOpen"]
        collector.stop_window("w")
    assert [page.index()["isOpen"], open_page().index()["isOpen"]] == [False, False]


@pytest.mark.parametrize("kind", ["c", pytest.param("python", marks=pytest.mark.wide)])
def test_an_edit_and_its_undoing_show_and_light_up_nothing(daemon, start, open_page, kind):
    shop = open_shop(kind)
    start(*shop.command, env=daemon.env).do("buy")
    page = open_page()
    Path(shop.name).write_text("\n" + shop.text)
    answer = page.source(shop.name)
    assert (answer["file"]["text"], "has changed" in answer["file"]["problem"]) == (None, True)
    Path(shop.name).write_text(shop.text)
    file = page.source(shop.name)["file"]
    assert (file["text"], file["ranAt"], page.index()["hot"]) == (shop.text, [], [])


@pytest.mark.wide
def test_a_program_that_starts_lights_up(daemon, start, open_page):
    page, shop = open_page(), open_shop("c")
    start(*shop.command, env=daemon.env).do("buy")
    assert {name.rpartition(":")[2] for name, *_ in page.index()["hot"]} == {"main", "buy"}


def test_what_ran_while_nobody_looked_has_not_just_run(daemon, start, open_page, monkeypatch):
    shop = open_shop("c")
    server, page = start(*shop.command, env=daemon.env).do("buy"), open_page()
    server.do("sell")
    monkeypatch.setattr(watching, "_LATE_SECONDS", -60)
    answer = page.index()
    assert (answer["hot"], answer["isWhole"]) == (None, True)  # so it has the daemon's last runs
    assert page.files[shop.name]["ranAt"] == 0


def test_an_open_file_is_counted_alone_and_the_others_catch_up(
    daemon, start, open_page, monkeypatch
):
    monkeypatch.setattr(watching, "_SHARE_FOR_UNSEEN", 1e-9)
    write("other.c", "int other(void) {\n    return 0;\n}\n")
    write(
        "a.c",
        _INLINING.replace("rare(' ')", "rare(' ' + other())").replace(
            "static", "int other(void); static"
        ),
    )
    shmprof("cc", "--coverage", CLANG, "a.c", "other.c", "-o", "a")
    server, page = start("./a", env=daemon.env).do("other"), open_page()
    for _ in range(3):  # so that it knows what a reading costs
        page.index()
    page.source("a.c")
    server.do("rare", "rare")
    assert page.source("a.c")["file"]["lines"] == open_page().source("a.c")["file"]["lines"]
    (watch,) = page._watcher._watches.values()
    assert json.loads(watch.view.file_fields(0, page_of("other.c"))["file"])["totals"][0] == [0, 3]
    hot = {name.rpartition(":")[2]: rate for name, *_, rate in page.index(is_due=False)["hot"]}
    assert hot["other"] == hot["rare"] > 0
    assert page.files["other.c"]["totals"][0] == [3, 3]


def test_many_choices_keep_their_readings_while_pages_ask(open_page, monkeypatch):
    page = open_page()

    def begun(names):
        """When each choice's last whole reading was."""
        for name in names:
            page._selector = Selector(name)
            page.index()
        return {key.name: one.view._begun for key, one in page._watcher._watches.items()}

    assert begun("abcdef") == begun("abcdef")
    monkeypatch.setattr(watching, "_LATE_SECONDS", -60)
    assert list(begun("f")) == list("cdef")
