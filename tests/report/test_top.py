"""`shmprof top`, in tmux and in a pipe, and the demangling that all views share."""

import json
import re

import pytest

from shmprof.formats.demangling import demangle, matches
from tests.support.commands import SHMPROF, error_of, run, shmprof
from tests.support.compilers import MAIN_VERSION
from tests.support.gcc import MAIN_GCC, Gcc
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


@pytest.mark.parametrize("compiler", [CLANG, Gcc(MAIN_GCC).tool("g++")])
def test_in_a_pipe_it_prints_the_rates_of_one_interval(daemon, spin, compiler):
    process = spin(daemon, compiler)
    measured = json.loads(shmprof("top", "--json", "--interval", 0.3, env=daemon.env).stdout)
    calls = {
        one["function"]: round(one["per_second"] * measured["seconds"])
        for one in measured["functions"]
    }
    assert [*calls] == [PUSH, DRAIN]
    assert abs(calls[PUSH] - 9 * calls[DRAIN]) <= 27
    text = shmprof("top", "--interval", 0.1, "--top", 1, env=daemon.env).stdout
    assert (str(process.pid) in text, PUSH in text, DRAIN in text, "\x1b" in text) == (
        True,
        True,
        False,
        False,
    )


def test_a_windows_rate_is_its_calls_over_its_length(daemon, build):
    shmprof("window", "run", "w", "--", build.driver(), "work 500", env=daemon.env)
    measured = json.loads(shmprof("top", "--json", "--window", "w", env=daemon.env).stdout)
    (window,) = json.loads(shmprof("window", "list", "--json", env=daemon.env).stdout)["windows"]
    length = window["stopped_at"] - window["started_at"]
    assert measured["functions"][0]["per_second"] == pytest.approx(500 / length, rel=1e-4)


def test_on_a_terminal_it_follows_processes_and_outlasts_the_daemon(start_daemon, spin, here):
    daemon = start_daemon(backing="file")
    with Terminal(here, SHMPROF, "top", "--interval", 0.1, env=daemon.env) as terminal:
        terminal.wait_for("No attached process")
        process = spin(daemon, SHMPROF_NAME="[red]\x1b[2J")
        screen = terminal.wait_for(DRAIN)
        assert screen.index(str(process.pid)) < screen.index(PUSH) < screen.index(DRAIN)
        assert "[red]\\x1b[2J" in screen
        assert re.search(r"\x1b\[31m.*━", terminal.wait_for(DRAIN, with_colours=True))

        daemon.stop()
        terminal.wait_for("there is no daemon")
        daemon.start()
        terminal("resize-window", "-x", 50, "-y", 10)
        assert terminal.wait_for("…").startswith("shmprof top")
        terminal("resize-window", "-x", 100, "-y", 24)
        process.kill()
        terminal.wait_for("No function was called")
        terminal("send-keys", "q")
        screen = terminal.wait_for("icanon")
        assert (screen.startswith("ended with 0"), "-icanon" in screen) == (True, False)


@pytest.mark.parametrize("command", ["top", "report", "doctor"])
def test_no_color_is_honoured(daemon, spin, here, command):
    spin(daemon)
    for number, no_color in enumerate(("", "1")):
        (here / str(number)).mkdir()
        env = daemon.env | {"NO_COLOR": no_color}
        with Terminal(here / str(number), SHMPROF, command, env=env, size=(200, 40)) as terminal:
            screen = terminal.wait_for(DRAIN if command == "top" else "ended", with_colours=True)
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
