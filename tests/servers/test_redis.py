"""Redis from Debian's source package, unchanged."""

import contextlib
import json
import os
import socket
import subprocess

import pytest

from shmprof.control import Collector
from tests.support.browser import Browser
from tests.support.commands import environment, run, shmprof
from tests.support.compilers import LLVM_COV
from tests.support.debian import build_redis
from tests.support.elsewhere import below, read_in_a_clone, stripped_in_sandbox
from tests.support.fleet import Service
from tests.support.genhtml import AS_STOCK
from tests.support.oracles import NEWEST, LlvmCov, assert_same, lcov_facts
from tests.support.processes import wait_until
from tests.support.stock import export_lcov, export_profdata, read_lcov

pytestmark = [pytest.mark.wide, pytest.mark.timeout(900), pytest.mark.xdist_group("redis")]


@pytest.fixture(scope="module")
def binary(shared_directory):
    return build_redis(shared_directory)


class Redis:
    def __init__(self, process):
        self.process = process
        self.wait_for("ready to accept connections")
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect("redis.sock")
        self.replies = self.socket.makefile()

    def wait_for(self, text):
        assert any(text in line for line in self.process.stdout)

    def __call__(self, command):
        self.socket.sendall(f"{command}\r\n".encode())
        return self.replies.readline().strip()

    def set_keys(self, count):
        for number in range(count):
            assert self(f"SET key{number} value") == "+OK"


@contextlib.contextmanager
def serving(daemon, *program):
    command = [*program, "--port", "0", "--unixsocket", "redis.sock", "--save", ""]
    with subprocess.Popen(
        command, env=environment(**daemon.env), stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            with contextlib.closing((server := Redis(process)).socket):
                yield server
        finally:
            process.kill()


@pytest.fixture
def redis(binary, daemon):
    with serving(daemon, binary) as server:
        yield server


def work_in_a_sandbox(binary, daemon):
    with serving(daemon, *stripped_in_sandbox(binary)) as server:
        server.set_keys(100)
        assert [server("LPUSH list a b"), server("ZADD scores 1.5 a")] == [":2", ":1"]
        assert server("EVAL \"return #redis.call('KEYS', 'key1*')\" 0") == ":11"
        assert server("INCR list").startswith("-WRONGTYPE")
        assert (server("SHUTDOWN NOSAVE"), server.process.wait()) == ("", 0)


def assert_warns_only_of_threads(said):
    """Redis starts some for its background jobs."""
    (warning,) = [line for line in said.splitlines() if "warning" in line]
    assert "several threads ran on the plain counters of redis-server" in warning


def test_a_clone_alone_gives_what_llvm_cov_gives_beside_the_build(binary, daemon):
    work_in_a_sandbox(binary, daemon)
    top, profile = binary.parents[1], export_profdata("redis.profdata", "--strict", env=daemon.env)
    expected = below(top, LlvmCov(NEWEST, [profile], binary).facts())
    text, said = read_in_a_clone(
        daemon, top, "setGenericCommand", AS_STOCK, generated=["release.h"]
    )
    assert_same(lcov_facts(text), expected)
    assert_warns_only_of_threads(said)


def test_a_thousand_sets_show_live_and_after_kill_9(redis, binary, daemon):
    redis.set_keys(1000)
    for _ in ("live", "killed"):
        export_profdata("redis.profdata", "--strict", env=daemon.env)
        report = run(LLVM_COV, "report", binary, "-instr-profile=redis.profdata")
        assert (report.stderr, "t_string.c" in report.stdout) == ("", True)
        stock = run(LLVM_COV, "export", "-format=lcov", binary, "-instr-profile=redis.profdata")
        assert "FNDA:1000,setCommand" in stock.stdout.split()
        assert (
            export_lcov("--strict", env=daemon.env)[0]["t_string.c"]["FNDA"]["setCommand"] == 1000
        )
        redis.process.kill()
        redis.process.wait()


def test_bgsave_under_load_is_exact_and_wraps_no_line(redis, binary, daemon):
    for _ in range(5):
        redis.set_keys(1000)
        assert redis("BGSAVE") == "+Background saving started"
        redis.set_keys(1000)
        redis.wait_for("Background saving terminated with success")
    redis.process.kill()
    redis.process.wait()
    assert os.path.exists("dump.rdb")

    files, said = export_lcov("--strict", env=daemon.env)
    assert files["t_string.c"]["FNDA"]["setCommand"] == 10_000
    assert (files["rdb.c"]["FNDA"]["rdbSave"], files["server.c"]["FNDA"]["main"]) == (5, 1)
    assert ("redisFork" in said, "below zero" in said) == (True, False)
    # Ours would give a wrapped line as 0, so ask the stock tool too.
    export_profdata("redis.profdata", env=daemon.env)
    stock = run(LLVM_COV, "export", "-format=lcov", binary, "-instr-profile=redis.profdata").stdout
    assert max(max(file["DA"].values(), default=0) for file in read_lcov(stock).values()) < 2**40


def test_a_window_around_ten_lpushes_has_those_alone(redis, daemon):
    redis.set_keys(100)
    with Collector.connect(daemon.socket) as collector, collector.window("lists"):
        assert [redis("LPUSH list item") for _ in range(10)][-1] == ":10"
    redis.set_keys(100)
    assert redis("LPUSH list item") == ":11"
    report = shmprof("report", "--window", "lists", "--by", "function", "--json", env=daemon.env)
    calls = {one["name"]: one["calls"] for one in json.loads(report.stdout)["functions"]}
    assert (calls["lpushCommand"], calls["setCommand"]) == (10, 0)
    files, _ = export_lcov("--window", "lists", env=daemon.env)
    assert max(max(file["DA"].values(), default=0) for file in files.values()) < 2**40


def test_a_request_lights_up_in_an_open_page(redis, binary, daemon):
    serve = ["serve", "--listen", "0", "--root", binary.parents[1]]
    with Service(*serve, ready="page is at", env=daemon.env) as service, Browser() as browser:
        browser.get(service.ready.split()[-1])
        browser.link("src/").click()
        browser.one("#search").send_keys("appendCommand")
        browser.open_source("appendCommand")
        assert browser.texts(".selected .count") == ["0"]
        assert redis("APPEND key abc") == ":3"
        wait_until(lambda: browser.texts(".selected.fresh .count") == ["1"])
        expected = export_lcov(env=daemon.env)[0]["t_string.c"]["DA"]
        assert browser.counts() == {line: str(count) for line, count in expected.items()}
        assert browser.errors() == []
