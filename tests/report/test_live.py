"""The live page of `shmprof serve`, in headless Chromium and through its routes."""

import contextlib
import http.client
import json
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from shmprof.formats.coverage import read_coverage
from shmprof.formats.following import Following, shape_of
from shmprof.mapping.finder import Finder
from shmprof.mapping.rules import PathRules
from shmprof.report.html.shell import page_of
from tests.support.client import RawClient
from tests.support.commands import error_of, run, shmprof
from tests.support.fleet import Service
from tests.support.pages import open_shop
from tests.support.processes import wait_until
from tests.support.python import write

TOKEN = "0123456789abcdef-token"
KINDS = ["c", "c++", "rust", "gcc", "go", "python", "python-marks"]


@pytest.fixture
def serve(daemon):
    """Gives the address that it prints."""
    with contextlib.ExitStack() as stack:

        def serve(*options):
            command = ["serve", "--listen", "127.0.0.1:0", *options]
            service = stack.enter_context(Service(*command, ready="page is at", env=daemon.env))
            return service.ready.split()[-1]

        yield serve


def ask(address, path, method="GET", **headers):
    """With the address's token, unless the headers have another."""
    url = urlsplit(address)
    headers = {"Authorization": f"Bearer {url.fragment.removeprefix('token=')}"} | headers
    with contextlib.closing(http.client.HTTPConnection(url.netloc)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def navigate(browser, action):
    """For an action that loads another page, which is waited for until it has its choices."""
    browser.execute_script("window.isOld = true")
    action()
    script = "return !window.isOld && document.getElementById('record')?.disabled === false"
    wait_until(lambda: browser.execute_script(script))


def choose(browser, key, value):
    navigate(browser, lambda: Select(browser.one(f"#choose-{key}")).select_by_value(value))


@pytest.mark.wide
@pytest.mark.parametrize("kind", KINDS)
def test_lines_light_up_and_a_recording_has_just_what_ran(daemon, start, serve, browser, kind):
    shop = open_shop(kind)
    server = start(*shop.command, env=daemon.env).do("buy", "sell")
    bought, sold = shop.line("bought"), shop.line("sold")
    browser.get(serve())
    browser.link(shop.name)
    assert ("token" in browser.current_url, len(browser.texts("#processes tr"))) == (False, 1)
    wait_until(browser.one("#record").is_enabled)
    assert len(browser.texts("#choose-build option")) == (1 if "python" in kind else 2)
    server.do("buy", "buy")
    wait_until(lambda: any("buy" in name for name in browser.texts("#hot a")))
    assert not any("sell" in name for name in browser.texts("#hot a"))
    assert browser.texts("#files .fresh a") == [shop.name]

    browser.click("#to-functions")
    wait_until(lambda: any("buy" in name for name in browser.texts("#functions tr:has(.pulse) a")))
    assert not any("sell" in name for name in browser.texts("#functions tr:has(.pulse) a"))
    browser.click("#to-folders")

    browser.open_source(shop.name)
    assert browser.counts()[bought] == ("ran" if kind == "python-marks" else "3")
    assert browser.texts(f"#L{sold} .pulse") == []
    server.do("sell")
    wait_until(lambda: browser.texts(f"#L{sold}.fresh"))
    assert browser.counts()[sold] == ("ran" if kind == "python-marks" else "2")

    navigate(browser, lambda: browser.one("#record").click())
    assert browser.texts("#state, #record") == ["Recording", "Stop"]
    server.do("buy")
    browser.click("#record")
    wait_until(lambda: browser.texts("#state") == ["Window"] and browser.counts()[bought] != "0")
    server.do("sell")
    assert [browser.counts()[line] for line in (bought, sold)] in (["1", "0"], ["ran", "0"])
    choose(browser, "window", "")
    browser.click(f"#L{bought} .count")
    (window,) = wait_until(lambda: browser.texts("#about-windows .chip"))
    assert f"{window}  stopped" in shmprof("window", "list", env=daemon.env).stdout


@pytest.mark.breadth
@pytest.mark.parametrize("kind", KINDS)
def test_a_reading_that_follows_has_the_counts_of_a_new_one(daemon, start, kind):
    shop = open_shop(kind)
    server = start(*shop.command, env=daemon.env).do("buy")
    following = Following(daemon.snapshot(last_runs=True), Finder(), PathRules())
    markers, alone = {"sell": "sold", "buy": "bought"}, set(following.files)
    turns = [("sell", None), ("buy", None), (None, None), ("sell", alone), ("buy", alone)]
    for request, only in [*turns, (None, None), ("buy", None)]:
        server.do(*filter(None, [request]))
        later = daemon.snapshot()
        assert shape_of(later) == shape_of(following.snapshot)
        runs = following.advance(later, only)
        ran = {line for run in runs.values() for line in run.lines.tolist()}
        marked = {words for words in ("sold", "bought", "dear") if shop.line(words) in ran}
        assert marked == {markers.get(request)} - {None}
        assert following.files == read_coverage(later, Finder(), PathRules()).coverage
    (file,) = following.files.values()
    times = {
        name: one.last_run
        for one in file.function_rows
        for name in ("buy", "sell")
        if name in one.symbol and one.has_run
    }
    assert times["buy"] > times["sell"] > 0


@pytest.mark.wide
def test_the_page_offers_choices_shows_losses_and_outlasts_the_daemon(
    daemon, start, serve, browser
):
    browser.get(serve())
    wait_until(lambda: "no counts" in "".join(browser.texts("#problem")))
    shop, odd = open_shop("c"), "<img src=x onerror=alert(1)>&a=b#"
    first = start(*shop.command, env=daemon.env | {"SHMPROF_NAME": odd}).do("buy")
    start(*shop.command, env=daemon.env | {"SHMPROF_LABELS": "k=<b>"}).do("sell")
    with RawClient(daemon.socket) as client:
        client.attach()
    wait_until(lambda: "handmade" in "".join(browser.texts("main .loss")))
    assert sorted(browser.texts("#processes .name")) == [odd, "shopk=<b>"]
    wait_until(lambda: odd in browser.texts("#choose-name option"))
    assert (browser.texts("img, b"), len(browser.texts("#choose-build option"))) == ([], 2)

    choose(browser, "label", "k=<b>")
    browser.click("#to-functions")
    wait_until(lambda: browser.texts("#functions tr:has(.none) a") == ["buy"])
    choose(browser, "name", odd)
    assert "no counts" in browser.texts("#problem")[0]
    choose(browser, "label", "")
    assert browser.texts("#functions tr:has(.none) a") == ["sell"]

    daemon.stop()
    wait_until(lambda: "daemon does not answer" in browser.texts("#trouble")[0])
    assert browser.texts("#state") == ["Offline"]
    daemon.start()
    wait_until(lambda: browser.texts("#state") == ["Live"])
    start(*shop.command, env=daemon.env | {"SHMPROF_NAME": odd}).do("sell")
    wait_until(lambda: not browser.texts("#functions .none"))
    first.kill()


def test_a_page_that_nobody_sees_does_not_ask(daemon, serve, browser):
    browser.get(serve())
    wait_until(lambda: browser.texts("#state") == ["Live"] and browser.one("#record").is_enabled())
    script = """
        const [done, real] = [arguments[0], fetch];
        let asked = 0;
        window.fetch = (path, options) => ((asked += path.includes("index")), real(path, options));
        const hide = (value) => {
            Object.defineProperty(document, "hidden", {value, configurable: true});
            document.dispatchEvent(new Event("visibilitychange"));
            return asked;
        };
        hide(true);
        setTimeout(() => done([hide(true), hide(false)]), 1500);"""
    assert browser.execute_async_script(script) == [0, 1]


def test_only_the_token_and_the_pages_own_names_get_in(daemon, start, serve):
    shop = open_shop("c")
    start(*shop.command, env=daemon.env).do("buy")
    address, page = serve(), page_of(shop.name)
    reads = [f"/page/{name}" for name in ("index", page, f"windows/{page}", "choices")]
    for method, path in [*(("GET", path) for path in reads), ("POST", "/page/record")]:
        assert ask(address, path, method, Authorization="")[0] == 401
        assert ask(address, path, method, Authorization=f"Bearer {TOKEN}")[0] == 401
        assert ask(address, path, method, Host="rebound.invalid")[0] == 403
        assert ask(address, path, method, Origin="http://127.0.0.1:1")[0] == 403
        assert ask(address, path, method, Origin="null")[0] == 403
    for path in ("/page%2Findex", "/%70age/index", "/./page/index", "/shmprof.js/../page/index"):
        assert ask(address, path, Authorization="")[0] in (401, 404)
    for host in ("127.0.0.1.rebound.invalid", "localhost@rebound.invalid", "\xff"):
        assert ask(address, reads[0], Host=host)[0] == 403
    assert ask(address, reads[0], Authorization="Bearer \xff")[0] == 401
    assert "recorded" not in shmprof("window", "list", env=daemon.env).stdout
    assert [ask(address, path)[0] for path in reads] == [200] * 4
    for path in ("/", f"/{page}"):
        status, text = ask(address, path, Authorization="")
        assert (status, "shop" in text) == (200, False)
    for path, status in {
        "index?since=x": 400,
        "index?nmae=a": 400,
        "index?window=no": 404,
        "record": 405,
    }.items():
        assert ask(address, f"/page/{path}")[0] == status
    assert ask(address, "/page/stop", "POST")[0] == 400

    first, second = (json.loads(ask(address, "/page/index")[1]) for _ in range(2))
    assert first["serial"] == second["serial"] or second["now"] - first["now"] > 900
    assert json.loads(ask(address, f"/page/index?since={second['serial']}")[1])["files"] == []
    assert "is not a directory" in error_of("serve", "--root", "nowhere")


def test_source_is_shown_only_if_a_map_has_its_hash(daemon, serve):
    texts = {
        "main.py": "import edited  # ran\n",
        "edited.py": "A = 1\n",
        "unused.py": "SECRET = 1\n",
    }
    for name, text in texts.items():
        write(name, text)
    run(
        "shmprof",
        "run",
        "--python",
        "--source",
        ".",
        "--",
        sys.executable,
        "main.py",
        env=daemon.env,
    )
    write("edited.py", "SECRET = 2\n")
    write("notes.txt", "SECRET")
    address = serve()
    answers = {name: ask(address, f"/page/{page_of(name)}")[1] for name in (*texts, "notes.txt")}
    assert json.loads(answers["main.py"])["file"]["text"] == texts["main.py"]
    assert json.loads(answers["unused.py"])["file"]["lines"] == [1, 0]
    assert "SECRET" not in "".join(answers.values())


def test_with_a_token_file_the_page_asks_for_that_token(serve, browser):
    Path("token").write_text(TOKEN)
    browser.get(address := serve("--token-file", "token"))
    assert address.endswith("/")
    wait_until(browser.one("#token").is_displayed)
    browser.one("#token").send_keys(TOKEN + Keys.ENTER)
    wait_until(lambda: browser.texts("#state") == ["Live"])


@pytest.mark.wide
def test_the_page_keeps_up_with_windows_that_others_stop(daemon, start, serve, browser):
    shop = open_shop("c")
    server = start(*shop.command, env=daemon.env).do("buy")
    bought = f"#L{shop.line('bought')}"
    shmprof("window", "start", "<i>mine", env=daemon.env)
    server.do("buy")
    browser.get(serve())
    choose(browser, "window", wait_until(lambda: browser.texts("#choose-window option")[1:])[0][:7])
    browser.open_source(shop.name)
    browser.click(f"{bought} .count")
    wait_until(lambda: browser.texts("#about-windows dd") == ["none of the stopped windows"])
    assert browser.texts("#state") == ["Recording"]
    shmprof("window", "stop", "<i>mine", env=daemon.env)
    wait_until(lambda: browser.texts("#state, #record") == ["Window", "Record"])
    wait_until(lambda: browser.texts("#about-windows .chip") == ["<i>mine"])
    shmprof("forget", "--window", "<i>mine", env=daemon.env)
    wait_until(lambda: browser.texts("#state") == ["Offline"])
    choose(browser, "window", "")
    shmprof("window", "start", "next", env=daemon.env)
    server.do("buy")
    wait_until(lambda: browser.texts("#about-windows dd") == ["none of the stopped windows"])
    shmprof("window", "stop", "next", env=daemon.env)
    wait_until(lambda: browser.press("jk") or browser.texts("#about-windows .chip") == ["next"])


@pytest.mark.wide
def test_a_page_without_answers_does_not_say_that_it_is_live(daemon, serve, browser):
    browser.get(serve())
    wait_until(lambda: browser.texts("#state") == ["Live"])
    daemon.freeze()
    wait_until(lambda: browser.texts(".stale #state") == ["Waiting"])
    daemon.thaw()
    wait_until(lambda: browser.texts("body:not(.stale) #state") == ["Live"])
