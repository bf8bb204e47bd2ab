"""Attaching while goroutines count. The expected value is their own tally."""

import errno
import functools
import os
import platform
import signal
import struct
from pathlib import Path

import pytest

from shmprof.launch.signalling import attach_by_signal, is_attached
from tests.support.commands import run, shmprof
from tests.support.go import copy_program
from tests.support.processes import loss_kinds, wait_until

BY_SIGNAL = {"SHMPROF_SIGNAL": "USR2"}


def attach_beside_goroutines(program, daemon, start, times):
    for _ in range(times):
        one = start(program, env=daemon.env | BY_SIGNAL).do("spin 4")
        attach_by_signal(one.pid, 60)
        tally = one("stop")
        assert wait_until(functools.partial(daemon.calls, pid=one.pid))["early.step"] == tally
        assert one.finish() == (0, "")
    assert loss_kinds(daemon.snapshot()) == []


def test_a_late_attach_beside_busy_goroutines_is_exact(built, daemon, start):
    attach_beside_goroutines(built.ours, daemon, start, 5)


@pytest.mark.wide
def test_many_late_attaches_are_all_exact(driver, daemon, start):
    attach_beside_goroutines(driver, daemon, start, int(os.environ.get("ATTACHES", "200")))


def test_goroutines_that_start_before_the_attach_at_startup_are_exact(built, daemon, start):
    tallies = [start(built.ours, env=daemon.env | {"SPIN": 1})("stop") for _ in range(5)]
    assert daemon.calls()["early.step"] == sum(tallies)


def test_it_retries_until_a_daemon_answers(driver, daemon, start):
    daemon.stop()
    program = start(driver, env=daemon.env | {"SHMPROF_RETRY": 0.02}).do("work 4")
    assert not is_attached(program.pid)
    daemon.start()
    assert wait_until(daemon.calls)["shop.price"] == 5
    assert program.finish() == (0, "")


def test_a_signal_that_finds_no_daemon_can_be_sent_again(driver, daemon, start):
    daemon.stop()
    program = start(driver, env=daemon.env | BY_SIGNAL | {"SHMPROF_LOG": "stderr"}).do("work 1")
    assert "will attach on signal 12" in program.process.stderr.readline()
    os.kill(program.pid, signal.SIGUSR2)
    assert "cannot reach a daemon" in program.process.stderr.readline()
    daemon.start()
    shmprof("attach", program.pid)
    os.kill(program.pid, signal.SIGUSR2)
    assert program.do("work 1").finish()[0] == 0
    assert daemon.calls()["shop.Work"] == 2


def test_a_program_that_handles_signals_itself_keeps_its_own(go, daemon, start, here):
    source = copy_program(here / "source")
    (source / "signals.go").write_text(
        'package main\nimport ("fmt"; "os"; "os/signal"; "syscall")\n'
        "func init() {\n"
        "\tarrivals := make(chan os.Signal, 1)\n"
        "\tsignal.Notify(arrivals, syscall.SIGUSR1)\n"
        "\tgo func() { <-arrivals; fmt.Println(77) }()\n}\n"
    )
    go.ours("build", "-o", here / "program", cwd=source)
    program = start(here / "program", env=daemon.env | BY_SIGNAL).do("work 2")
    shmprof("attach", program.pid)
    os.kill(program.pid, signal.SIGUSR1)
    assert program.answer() == 77
    assert daemon.calls()["shop.price"] == 3


def test_the_signal_that_go_preempts_with_is_refused(driver, daemon):
    env = daemon.env | {"SHMPROF_SIGNAL": "URG", "SHMPROF_LOG": "stderr"}
    assert "ignoring SHMPROF_SIGNAL=URG" in run(driver, env=env).stderr


@pytest.mark.parametrize(("env", "losses"), [({}, []), ({"SPIN": 1}, ["copied"])])
def test_without_vmsplice_an_attach_beside_goroutines_is_a_named_loss(driver, daemon, env, losses):
    vmsplice = {"x86_64": 278, "aarch64": 75}[platform.machine()]
    load_number, jump_if_equal, give = 0x20, 0x15, 0x06
    steps = [(load_number, 0, 0, 0), (jump_if_equal, 0, 1, vmsplice)]
    steps += [(give, 0, 0, 0x50000 | errno.EPERM), (give, 0, 0, 0x7FFF0000)]
    Path("filter").write_bytes(b"".join(struct.pack("HBBI", *step) for step in steps))
    with open("filter") as file:
        command = ["bwrap", "--bind", "/", "/", "--seccomp", file.fileno(), driver]
        run(*command, input="work 2\n", env=daemon.env | env, pass_fds=[file.fileno()])
    assert (daemon.calls()["shop.price"], loss_kinds(daemon.snapshot())) == (3, losses)
