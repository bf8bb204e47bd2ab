"""`shmprof top`, in tmux and in a pipe, and the demangling that all views share."""

import json
import os
import re
import signal
from collections import Counter
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from shmprof.cli.top import command
from shmprof.mapping.demangling import demangle, matches
from tests.support.commands import SHMPROF, error_of, run, shmprof
from tests.support.compilers import MAIN_VERSION
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.processes import wait_until
from tests.support.python import write
from tests.support.terminal import Terminal

PUSH, DRAIN = "engine::Queue<int>::push(int)", "engine::Queue<int>::drain()"
CLANG = f"clang++-{MAIN_VERSION}"


@pytest.fixture
def spin(start, build):
    def spin(daemon, compiler=CLANG, **env):
        process = start(build("spin", "spin.cpp", compiler=compiler), env=daemon.env | env)
        process.answer()
        return process

    return spin


def freeze(process):
    os.kill(process.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)


@pytest.mark.parametrize("compiler", [CLANG, Gcc(MAIN_GCC).tool("g++")])
def test_in_a_pipe_it_prints_the_rates_of_one_interval(daemon, spin, monkeypatch, compiler):
    freeze(process := spin(daemon, compiler))

    def calls():
        return Counter({demangle(name): count for name, count in daemon.calls().items()})

    def spin_for_a_while(seconds):
        enough = calls()[DRAIN] + 10
        os.kill(process.pid, signal.SIGCONT)
        wait_until(lambda: calls()[DRAIN] >= enough)
        freeze(process)

    def top(*options):
        arguments = ["--socket", daemon.socket, *options]
        return CliRunner().invoke(command, arguments, catch_exceptions=False).output

    monkeypatch.setattr("shmprof.cli.top.time", SimpleNamespace(sleep=spin_for_a_while))
    before, measured = calls(), json.loads(top("--json"))
    assert [
        (one["function"], round(one["per_second"] * measured["seconds"]))
        for one in measured["functions"][:2]
    ] == [(name, (calls() - before)[name]) for name in (PUSH, DRAIN)]
    text = top("--top", "1")
    assert str(process.pid) in text and PUSH in text
    assert DRAIN not in text and "\x1b" not in text


def test_a_windows_rate_is_its_calls_over_its_length(daemon, build):
    shmprof("window", "run", "w", "--", build.driver(), "work 500", env=daemon.env)
    measured = json.loads(shmprof("top", "--json", "--window", "w", env=daemon.env).stdout)
    (window,) = json.loads(shmprof("window", "list", "--json", env=daemon.env).stdout)["windows"]
    length = window["stopped_at"] - window["started_at"]
    assert measured["functions"][0]["per_second"] == pytest.approx(500 / length, rel=1e-4)


def wait_for_all(terminal, *texts):
    """On one screen, in this order. Any single look may catch a screen that is half drawn."""
    pattern = re.compile(".*".join(map(re.escape, texts)), re.DOTALL)
    wait_until(lambda: pattern.search(terminal("capture-pane", "-p")))


def test_on_a_terminal_it_follows_processes_and_outlasts_the_daemon(start_daemon, spin, here):
    daemon = start_daemon(backing="file")
    with Terminal(here, SHMPROF, "top", "--interval", 0.1, env=daemon.env) as terminal:
        terminal.wait_for("No attached process")
        process = spin(daemon, SHMPROF_NAME="[red]\x1b[2J")
        wait_for_all(terminal, str(process.pid), "[red]\\x1b[2J", PUSH, DRAIN)
        wait_until(lambda: re.search(r"\x1b\[31m.*━", terminal("capture-pane", "-p", "-e")))

        daemon.stop()
        terminal.wait_for("there is no daemon")
        daemon.start()
        terminal("resize-window", "-x", 50, "-y", 10)
        wait_for_all(terminal, "shmprof top", "…")
        terminal("resize-window", "-x", 100, "-y", 24)
        process.kill()
        terminal.wait_for("No function was called")
        terminal("send-keys", "q")
        screen = terminal.wait_for("icanon")
        assert (screen.startswith("ended with 0"), "-icanon" in screen) == (True, False)


@pytest.mark.wide
@pytest.mark.parametrize("name", ["top", "report", "doctor"])
def test_no_color_is_honoured(daemon, spin, here, name):
    spin(daemon)
    for number, no_color in enumerate(("", "1")):
        (here / str(number)).mkdir()
        env = daemon.env | {"NO_COLOR": no_color}
        with Terminal(here / str(number), SHMPROF, name, env=env, size=(200, 40)) as terminal:
            screen = terminal.wait_for(DRAIN if name == "top" else "ended", with_colours=True)
        assert bool(re.search(r"\x1b\[(\d+;)*3[1-7]m", screen)) != bool(no_color)


def test_with_no_daemon_it_says_so():
    assert "there is no daemon" in error_of("top")


@pytest.mark.parametrize("scheme", ["v0", "legacy"])
def test_rust_names_are_as_written_and_have_no_hash(scheme):
    source = """
        pub struct Pair<'a>(&'a [u8]);
        impl Drop for Pair<'_> { fn drop(&mut self) {} }
        pub mod inner { pub fn work() {} }
    """
    options = ["-Zunstable-options", f"-Csymbol-mangling-version={scheme}", "-Clink-dead-code"]
    run(
        "rustc",
        *options,
        "--crate-type=lib",
        "--emit=obj",
        write("app.rs", source),
        env={"RUSTC_BOOTSTRAP": 1},
    )
    names = {demangle(line.split()[-1]) for line in run("nm", "app.o").stdout.splitlines()}
    assert {"app::inner::work", "<app::Pair as core::ops::drop::Drop>::drop"} <= names


def test_cpp_names_equal_those_of_llvm_cxxfilt(build):
    program = build("shapes", "shapes.cpp", "shapes_library.cpp", compiler=CLANG)
    symbols = re.findall(r" [TtWw] (_Z\w+)$", run("nm", program).stdout, re.M)
    expected = run(f"llvm-cxxfilt-{MAIN_VERSION}", *symbols).stdout.splitlines()
    assert ([demangle(f"a;b.cpp;{symbol}") for symbol in symbols], len(symbols) > 10) == (
        expected,
        True,
    )


@pytest.mark.parametrize("glob", ["_ZL4workv", "work", "work()", "w*", "a.cpp:work()"])
def test_a_glob_fits_any_spelling(glob):
    assert matches("a.cpp:_ZL4workv", [glob])
    assert not matches("a.cpp:_ZL4restv", [glob])
