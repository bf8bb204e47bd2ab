"""Redis from Debian's source package, unchanged."""

import contextlib
import json
import os
import socket
import subprocess

import pytest

from shmprof.control import Collector
from tests.support.commands import environment, run, shmprof
from tests.support.compilers import LLVM_COV
from tests.support.debian import build_redis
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


@pytest.fixture
def redis(binary, daemon):
    command = [binary, "--port", "0", "--unixsocket", "redis.sock", "--save", ""]
    with subprocess.Popen(
        command, env=environment(**daemon.env), stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            with contextlib.closing((server := Redis(process)).socket):
                yield server
        finally:
            process.kill()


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
