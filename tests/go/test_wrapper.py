"""`shmprof go` itself, and what the other commands say of its programs."""

import os
import shutil
from pathlib import Path

import pytest

from shmprof.elf.binary import require_binary
from shmprof.profile.snapshot_file import load
from shmprof.protocol.toolchains import GO
from tests.support.commands import SHMPROF, error_of, run, shmprof
from tests.support.go import MAIN_GO, Go, copy_program, programs_of
from tests.support.processes import calls_in
from tests.support.python import write

INFO = ".go.buildinfo"
HELLO = 'package main\n\nimport "os"\n\nfunc main() {\n\tprintln(len(os.Args))\n}\n'


@pytest.mark.wide
def test_run_and_install_work_and_leave_the_programs_arguments_alone(go, here):
    write(here / "hello/go.mod", "module hello\ngo 1.16\n")
    write(here / "hello/main.go", HELLO.replace('"os"', '("os"; _ "hello/yaml.v2")'))
    write(here / "hello/yaml.v2/yaml.go", "package yaml\nfunc init() {}\n")
    command = ["go", "run", "-C", "hello", "main.go", "-gcflags", "x", "-covermode=set"]
    assert shmprof("run", "--", "shmprof", *command, env=go.env).stderr.startswith("4\n")
    assert calls_in(load("shmprof.snapshot")) == {"main": 1, "yaml.init": 1}
    go.ours("install", "-gcflags=runtime/coverage=-l", cwd="hello", env={"GOBIN": here / "bin"})
    shmprof("run", "bin/hello")
    assert calls_in(load("shmprof.snapshot")) == {"main": 1, "yaml.init": 1}
    assert sorted(os.listdir("hello")) == ["go.mod", "main.go", "yaml.v2"]


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [
        (["-covermode", "set"], {}, "-covermode=set is not exact"),
        (["-o", "x", "-buildmode=c-shared"], {}, "only a Go executable can attach"),
        ([], {"GOFLAGS": "-toolexec=time"}, "would replace shmprof's own"),
        ([], {"GOOS": "windows", "GOARCH": "amd64"}, "windows/amd64 cannot attach"),
        ([], {"GOARCH": "386"}, "linux/386 cannot attach"),
        ([], {"PATH": Path(SHMPROF).parent}, "cannot run go"),
    ],
)
def test_a_build_that_could_not_attach_is_refused(arguments, env, cause):
    assert cause in error_of("go", "build", *arguments, env=Go().env | env)


def go_that_claims(version):
    """The real one, but for its answers about its version."""
    real = programs_of(MAIN_GO) / "go"
    script = f"""#!/bin/sh
case $1 in env | version) {real} "$@" | sed s/go{MAIN_GO}/go{version}/ && exit ;; esac
exec {real} "$@"
"""
    write("bin/go", script).chmod(0o755)
    return Go().env | {"PATH": f"{os.getcwd()}/bin:{Go().env['PATH']}"}


def test_an_older_go_is_refused_and_named_by_the_doctor(daemon):
    env, named = go_that_claims("1.21"), f"is Go 1.21, and this shmprof supports Go {GO.span}"
    assert named in error_of("go", "build", env=env)
    assert named in shmprof("doctor", env=env | daemon.env, status=None).stdout


def test_a_newer_go_is_named_by_go_run_and_doctor_and_attaches(daemon, here):
    write(here / "go.mod", "module hello\ngo 1.22\n")
    write(here / "main.go", HELLO)
    said = [shmprof("go", "build", env=go_that_claims("1.99")).stderr]
    program = Path("hello").read_bytes()
    at = program.index(f"go{MAIN_GO}".encode(), require_binary("hello").sections[INFO].offset)
    Path("hello").write_bytes(program[:at] + b"go1.99" + program[at + 6 :])
    said.append(shmprof("run", "./hello", env=daemon.env).stderr)
    said.append(shmprof("doctor", "hello").stdout)
    assert all(f"Go 1.99, and this shmprof supports Go {GO.span}" in text for text in said), said
    assert daemon.calls() == {"main": 1}


def test_a_program_whose_main_package_is_not_counted_is_refused(go, built, here):
    command = ["build", "-coverpkg=./shop", "-o", here / "program"]
    assert "Add that package to -coverpkg" in go.ours(*command, cwd=built.source, status=1).stderr
    assert not Path("program").exists()


@pytest.mark.wide
def test_go_test_still_vets(here):
    source = copy_program(here / "source")
    write(source / "early/early_test.go", "package early\n")
    Go().ours("test", "./early", cwd=source)
    write(source / "early/bad.go", "package early\nfunc f(a int) bool { return a != 1 || a != 2 }")
    assert "bad.go:2:" in Go().ours("test", "./early", cwd=source, status=1).stderr


def test_another_verb_is_wrong_usage():
    assert "build, install, run or test" in shmprof("go", "vet", status=2).stderr


def test_a_compiler_error_is_gos_own(here):
    write(here / "go.mod", "module hello\ngo 1.22\n")
    write(here / "main.go", HELLO.replace("println", "missing"))
    assert "main.go:6:2: undefined: missing" in Go().ours("build", status=1).stderr


def test_doctor_and_run_tell_our_build_from_a_stock_one(build_driver, daemon, start):
    built = build_driver(MAIN_GO)
    said = shmprof("doctor", built.ours).stdout
    assert "its map of 3 source files travels" in said and "--threads" not in said
    assert "shmprof go build" in shmprof("doctor", built.stock, status=1).stdout
    assert "shmprof go build" in shmprof("run", built.stock, status=None).stderr
    program = start(built.ours, env=daemon.env).do("work 1")
    assert "is attached" in shmprof("doctor", program.pid).stdout


def test_the_doctor_offers_no_c_function_to_a_go_program(driver, start):
    Path(shutil.copy(driver, "setuid")).chmod(0o4755)
    program = start(driver).do("work 1")
    said = [shmprof("doctor", one, status=None).stdout for one in ("setuid", program.pid)]
    assert "Remove that bit" in said[0] and "SHMPROF_SIGNAL" in said[1]
    assert "shmprof_attach" not in "".join(said)


@pytest.mark.wide
def test_one_output_path_and_cache_serve_stock_builds_and_ours_in_turn(daemon, here):
    go, source = Go(), copy_program("source")
    for build, total in (go.ours, 1), (go.stock, 1), (go.ours, 2):
        build("build", "-covermode=atomic", "-o", here / "program", cwd=source)
        run(here / "program", input="work 1\n", env=daemon.env)
        assert daemon.calls()["shop.Work"] == total


@pytest.mark.wide
def test_a_program_for_arm64_attaches(here, daemon):
    Go().ours("build", "-o", here / "arm", cwd=copy_program("source"), env={"GOARCH": "arm64"})
    run("qemu-aarch64", "arm", input="work 5\n", env=daemon.env)
    assert daemon.calls()["shop.price"] == 6


@pytest.mark.wide
def test_a_program_with_cgo_and_the_race_detector_is_exact(here, daemon, start):
    source = copy_program("source")
    write(source / "c.go", 'package main\n\n// int one() { return 1; }\nimport "C"\n\n')
    with open(source / "c.go", "a") as file:
        file.write("func init() {\n\tC.one()\n}\n")
    Go().ours("build", "-race", "-o", here / "raced", cwd=source, env={"CGO_ENABLED": 1})
    program = start(here / "raced", env=daemon.env | {"SHMPROF_SIGNAL": "USR2"}).do("spin 3")
    shmprof("attach", program.pid)
    tally = program("stop")
    assert (daemon.calls()["early.step"], daemon.calls()["init"]) == (tally, 1)
    assert program.finish() == (0, "")
