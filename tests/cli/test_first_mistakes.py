"""What a new user gets wrong. Each message must lead to the remedy."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.commands import SHMPROF, error_of, shmprof
from tests.support.compilers import CLANG
from tests.support.gcc import MAIN_GCC, Gcc
from tests.tools.test_doctor import type_next


@pytest.mark.parametrize(
    ("typed", "status", "remedy"),
    [
        ("cc --coverage --pgo gcc -O2 main.c", 2, "--coverage, --pgo or neither"),
        ("cc --coverage main.c -o main", 1, "Name the compiler before its files"),
        ("cc gcc --pgo main.c", 1, "`shmprof cc --pgo COMPILER"),
        ("cargo --coverage --pgo build --release", 2, "--coverage, --pgo or neither"),
        ("cargo build --coverage", 1, "`shmprof cargo --coverage build"),
        ("cargo run --release --pgo", 1, "`shmprof cargo --pgo run"),
        ("--socket x ps", 2, "`shmprof ps --socket"),
    ],
)
def test_words_in_the_wrong_order(typed, status, remedy):
    Path("main.c").write_text("int main() {}")
    assert remedy in shmprof(*typed.split(), status=status).stderr


@pytest.mark.parametrize("typed", ["run -- --pgo", "run --release input --pgo"])
def test_a_programs_own_option_is_no_mistake(here, typed):
    env = {"CARGO": "echo", "SHMPROF_SOCKET": here / "none"}
    assert shmprof("cargo", *typed.split(), env=env).stdout == f"{typed}\n"


@pytest.mark.parametrize(("name", "remedy"), [("app", "./app"), ("app.py", "python app.py")])
def test_a_command_that_is_here_and_not_on_path(name, remedy):
    Path(name).touch(0o755)
    assert f"Type {remedy}." in error_of("run", "--", name, status=127)


def test_a_source_file_given_as_the_command():
    Path("main.c").touch(0o644)
    assert "not executable" in error_of("run", "--", "main.c", status=127)


def test_a_compiler_that_is_installed_only_with_its_version(here):
    Path("clang-21").touch(0o755)
    assert "on PATH: clang-21." in error_of("cc", "clang", "main.c", env={"PATH": here})


def test_run_and_the_readers_say_when_they_do_not_use_the_same_daemon(daemon, build):
    Path("shmprof").mkdir(exist_ok=True)
    Path("shmprof/shmprof.sock").symlink_to(daemon.socket)
    assert "give --socket " in shmprof("run", "--", build.driver(), "work 1").stderr
    assert "name ./shmprof.snapshot" in shmprof("show", status=None).stderr
    shmprof("run", "--", build.driver(), "work 2", env=daemon.env)
    for reader in (["show"], ["window", "list"]):
        assert "name ./shmprof.snapshot" in shmprof(*reader).stderr
    assert shmprof("run", "-o", "own", "--", build.driver(), "work 1").stderr == ""


def test_run_guesses_why_nothing_attached(build):
    def said(*command, **env):
        return shmprof("run", "--", *command, env=env).stderr

    assert "only with `shmprof run --python`" in said(sys.executable, "-c", "pass")
    assert "`shmprof attach PID`" in said(build.driver(), "work 1", SHMPROF_SIGNAL="USR2")
    assert "give --fd" in said("env", "-i", build.driver(), "work 1")


def test_the_doctor_looks_past_a_run_with_its_own_daemon(start, build):
    wrapper = start(SHMPROF, "run", "--", build.driver()).do("work 1")
    findings = json.loads(shmprof("doctor", "--json", wrapper.pid).stdout)["findings"]
    assert (findings[0]["check"], findings[-1]["check"]) == ("run", "counts")
    wrapper.finish()
    assert "shmprof show shmprof.snapshot" in shmprof("doctor", "shmprof.snapshot").stdout


def test_the_doctor_does_not_take_what_started_run_for_run(daemon, start, build):
    command = [SHMPROF, "run", "--socket", daemon.socket, "--", build.driver()]
    wrapper = start("timeout", "600", *command).do("work 1")
    said = shmprof("doctor", wrapper.pid, env=daemon.env, status=None).stdout
    wrapper.finish()
    assert "a daemon of its own" not in said


@pytest.mark.parametrize("compiler", [CLANG, Gcc(MAIN_GCC).cc])
def test_the_counts_of_an_overwritten_build_without_a_map_can_be_dropped_as_told(daemon, compiler):
    for source in ("int main() { return 0; }", "int main(int count) { return !count; }"):
        Path("main.c").write_text(source.replace("count)", "count, char **words)"))
        shmprof("cc", "--coverage", "--no-map", compiler, "main.c", "-o", "main")
        shmprof("run", "--", "./main", env=daemon.env)
    export = ["export", "--format", "lcov", "-o", "-"]
    type_next(shmprof(*export, env=daemon.env).stderr, env=daemon.env)
    assert "FNDA:1,main" in shmprof(*export, "--strict", env=daemon.env).stdout


def test_a_report_replaces_its_own_first_page_and_no_other(build):
    shmprof("run", "--", build.driver(), "work 1")
    for _ in range(2):
        shmprof("report", "--html", "ours", "shmprof.snapshot")
    Path("index.html").write_text("mine")
    assert "Name another directory" in error_of("report", "--html", ".", "shmprof.snapshot")
    assert Path("index.html").read_text() == "mine"
