"""How soon the pages open in Chromium, and what the live page costs."""

import contextlib
import os
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.benchmarks.generated import write_c, write_python
from tests.benchmarks.measure import Row, alternate, duration, seconds, speed_row
from tests.support.browser import Browser
from tests.support.commands import environment, run, shmprof
from tests.support.compilers import CLANG, LLVM_COV, LLVM_PROFDATA, STOCK_FLAGS
from tests.support.debian import build_redis
from tests.support.fleet import Service
from tests.support.processes import Daemon, wait_until

_WATCH_SECONDS = 20


def _opening(browser, page, selector):
    """From the request until a frame has been drawn that has the selector's element."""

    def open_it():
        browser.get(page.as_uri())
        browser.settle()
        assert browser.one(selector)

    def measure():
        browser.get("about:blank")
        return seconds(open_it)

    return measure


def _opening_rows(work, ours, peer_name, theirs):
    yield speed_row(work, ours, peer_name, theirs, 1)
    own = statistics.median(ours)
    yield Row("  by the clock", duration(own), target="under 1 s", met=own < 1)


def large_pages(directory):
    top = directory / "project"
    write_python(top, 50, 100)
    options = {"cwd": top, "env": {"XDG_CACHE_HOME": directory / "cache"}}
    shmprof("run", "--python", "--source", top, "--", sys.executable, "main.py", **options)
    shmprof("report", "--html", directory / "site", "shmprof.snapshot", **options)
    run(sys.executable, "-m", "coverage", "run", "--source", top, "main.py", **options)
    run(sys.executable, "-m", "coverage", "html", "-d", directory / "stock-site", **options)

    sources = write_c(long := directory / "long", 1, 1600)
    assert sources[0].read_text().count("\n") >= 20_000
    shmprof("cc", "--coverage", CLANG, *sources[:2], "-o", "ours", cwd=long)
    shmprof("run", "--", "./ours", cwd=long)
    shmprof("report", "--html", "site", "shmprof.snapshot", cwd=long)
    run(CLANG, *STOCK_FLAGS["--coverage"], *sources[:2], "-o", "stock", cwd=long)
    run("./stock", cwd=long)
    run(LLVM_PROFDATA, "merge", "default.profraw", "-o", "stock.profdata", cwd=long)
    show = ["show", "-format=html", "-show-branches=count", "-instr-profile=stock.profdata"]
    run(LLVM_COV, *show, "stock", "-o", "stock-site", cwd=long)
    page = max((long / "site").glob("source-*.html"), key=lambda one: one.stat().st_size)

    with Browser() as browser:
        ours = _opening(browser, directory / "site/index.html", "#files td")
        theirs = _opening(browser, directory / "stock-site/index.html", "td")
        times = alternate(5, ours, theirs)
        yield from _opening_rows(
            "Open the index of 5,000 files", times[0], "coverage html", times[1]
        )
        theirs = _opening(browser, next((long / "stock-site").rglob("part0.c.html")), "td")
        times = alternate(3, _opening(browser, page, ".row"), theirs)
        yield from _opening_rows("Open a file of 20,000 lines", times[0], "llvm-cov show", times[1])


def _share_of_a_core(pids, meanwhile):
    def used():
        stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
        return sum(int(one[11]) + int(one[12]) for one in stats) / os.sysconf("SC_CLK_TCK")

    before, start = used(), time.monotonic()
    while time.monotonic() < start + _WATCH_SECONDS:
        meanwhile()
        time.sleep(0.05)
    return 100 * (used() - before) / (time.monotonic() - start)


@contextlib.contextmanager
def _redis(binary, daemon):
    """Gives a function that sends it a command."""
    path = str(daemon.directory / "redis.sock")
    command = [binary, "--port", "0", "--unixsocket", path, "--save", ""]
    options = {"env": environment(**daemon.env), "stdout": subprocess.DEVNULL}
    with subprocess.Popen(command, **options) as process, socket.socket(socket.AF_UNIX) as client:
        try:
            wait_until(lambda: client.connect_ex(path) == 0)
            yield lambda text: (client.sendall(f"{text}\r\n".encode()), client.recv(1 << 16))
        finally:
            process.kill()


def live_page(directory):
    """The cost is that of the daemon and `serve`, while Redis answers a mix of commands."""
    binary = build_redis(directory)
    serve = ["serve", "--listen", "0", "--root", binary.parents[1]]
    with (
        Daemon(directory / "daemon") as daemon,
        _redis(binary, daemon) as ask,
        Service(*serve, ready="page is at", env=daemon.env) as service,
        Browser() as browser,
    ):

        def work():
            for text in ("SET a 1", "GET a", "LPUSH b 1", "RPOP b", "ZADD c 1 a", "HSET d a 1"):
                ask(text)

        def cost_row(what, most):
            share = _share_of_a_core([daemon.process.pid, service.process.pid], work)
            return Row(what, f"{share:.2f}% of a core", target=f"under {most}%", met=share < most)

        browser.get(service.ready.split()[-1])
        browser.link("src/").click()
        yield cost_row("An open index on Redis", 5)
        browser.click("#to-functions")
        yield cost_row("  with its list of functions", 5)
        browser.one("#search").send_keys("appendCommand")
        browser.open_source("appendCommand")
        delays = []
        for count in range(1, 11):
            time.sleep(0.13 * count)  # so that the requests fall at all moments between readings
            ask("APPEND e 1")
            shown = [str(count)]
            delays.append(
                seconds(
                    lambda shown=shown: wait_until(
                        lambda: browser.texts(".selected .count") == shown
                    )
                )
            )
        latest = max(delays)
        yield Row(
            "A request shows, at the latest of 10",
            duration(latest),
            target="within 2 s",
            met=latest < 2,
        )
        yield cost_row("An open file", 5)
        browser.get("about:blank")
        yield cost_row("No open page", 0.2)
