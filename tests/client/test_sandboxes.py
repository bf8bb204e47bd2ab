"""bubblewrap, an empty chroot and seccomp."""

import os
import re
import signal

import pytest

from shmprof.profile.snapshot_file import load
from tests.support.commands import NOBODY, ROOT, run, shmprof
from tests.support.compilers import call_numbers
from tests.support.processes import calls_in, loss_kinds

COMMANDS = "setup,work 5,children 2 work 3"
# What the driver itself needs: to talk, to fork and wait, and to end.
OWN_CALLS = ["read", "write", "exit_group"]
OWN_FORK_CALLS = ["clone", "set_robust_list", "wait4"]


def bubblewrap(program, *options):
    """Nothing but the program, read-only: no /proc, /dev or /tmp."""
    isolation = ["--unshare-all", "--die-with-parent", "--ro-bind", program, "/driver"]
    return ["bwrap", *isolation, *options, "--remount-ro", "/", "/driver"]


def documented_calls(moment):
    row = re.search(rf"(?m)^\| {moment} .*", (ROOT / "docs/sandboxes.md").read_text())[0]
    return re.findall(r"`(\w+)`", row.split("|")[2])


@pytest.fixture
def static(build):
    return build.driver("-static")


def test_in_bubblewrap_the_counts_are_the_same_as_outside(daemon, static):
    run(static, COMMANDS, env=daemon.env | {"SHMPROF_NAME": "outside"})
    inside = shmprof(
        "run", "--fd", "--name", "inside", "--", *bubblewrap(static), COMMANDS, env=daemon.env
    )
    assert inside.stderr == ""
    assert daemon.calls(name="inside") == daemon.calls(name="outside")
    assert (daemon.calls(name="inside")["handler"], daemon.snapshot().losses) == (11, ())


def test_a_sandbox_with_the_attach_socket_shows_under_the_hosts_pid(
    start_daemon, start, static, here
):
    daemon = start_daemon(options=["--attach-socket", here / "shared/attach"])
    mount = ["--ro-bind", here / "shared", "/run"]
    server = start(*bubblewrap(static, *mount), env={"SHMPROF_SOCKET": "/run/attach"}).do("work 4")
    (process,) = daemon.ps().processes
    assert os.readlink(f"/proc/{process.pid}/exe") == "/driver"
    assert (server("pid") != process.pid, daemon.calls(pid=process.pid)["handler"]) == (True, 4)


def test_a_sandbox_counts_in_a_supplied_region_with_no_daemon(static):
    with open("region", "w+b") as region:
        region.truncate(1 << 20)
        env = {"SHMPROF_REGION_FD": region.fileno()}
        result = run(*bubblewrap(static), COMMANDS, env=env, pass_fds=[region.fileno()])
    assert (result.stderr, calls_in(load("region"))["handler"], load("region").losses) == (
        "",
        11,
        (),
    )


def test_a_process_attaches_from_an_empty_chroot(root, daemon, start):
    os.mkdir("empty")
    server = start().do("thread", "work 2")
    connection = server("connect", daemon.socket)
    server.do("chroot empty", f"setuid {NOBODY}", f"attach_fd {connection}", "children 2 work 3")
    assert server.finish() == (0, "")
    assert (daemon.calls()["handler"], daemon.snapshot().losses) == (8, ())


@pytest.mark.parametrize("with_library", [False, True])
def test_counting_and_exit_need_no_system_call(daemon, start, build, with_library):
    program = build.driver("-Wl,--no-as-needed", build.plugin()) if with_library else build.driver()
    server = start(program, env=daemon.env).do(f"allow_only {call_numbers(*OWN_CALLS)}", "work 5")
    assert server.finish() == (0, "")
    assert daemon.calls()["handler"] == 5


@pytest.mark.parametrize("threaded", [False, True])
@pytest.mark.parametrize("way", ["by path", "by connection", "to a region", "to memory"])
@pytest.mark.breadth
def test_the_documented_system_calls_are_enough_to_attach(daemon, start, way, threaded):
    server = start().do(*["thread"] * threaded, "work 5")
    calls = OWN_CALLS + documented_calls("Any attach") + documented_calls(f"Attach {way}")
    calls += [
        "pause",
        "rseq",
        "set_robust_list",
        *documented_calls("Attach beside threads"),
    ] * threaded
    with open("region", "wb") as region:
        region.truncate(server("size"))
    if way.startswith("to"):
        calls += ["openat", "newfstatat"]  # the driver's own, to open the file
    command = {
        "by path": f"attach {daemon.socket}",
        "by connection": f"attach_fd {server('connect', daemon.socket)}",
        "to a region": "attach_region region",
        "to memory": "attach_memory region",
    }[way]
    server.do(f"allow_only {call_numbers(*set(calls))}", command, "work 1")
    snapshot = load("region") if way.startswith("to") else daemon.snapshot()
    assert (calls_in(snapshot)["handler"], snapshot.losses) == (6, ())


@pytest.mark.parametrize("attached", [False, True])
def test_the_documented_system_calls_are_enough_to_fork(daemon, start, attached):
    server = start(env=daemon.env if attached else {})
    calls = OWN_CALLS + OWN_FORK_CALLS + documented_calls("Any fork")
    calls += documented_calls("Fork while attached") if attached else []
    server.do(f"allow_only {call_numbers(*set(calls))}", "children 2 children 1 work 3")
    assert daemon.calls().get("handler", 0) == 6 * attached


def test_a_fork_that_is_denied_a_memfd_counts_exactly_all_the_same(daemon, start):
    start(env=daemon.env).do(f"deny {call_numbers('memfd_create')}", "children 3 work 100000")
    assert (daemon.calls()["handler"], daemon.snapshot().losses) == (300_000, ())


@pytest.mark.parametrize("fatal_call", ["recvmsg", "getpid", "vmsplice"])
def test_one_of_a_hundred_processes_is_killed_in_the_middle_of_attaching(
    daemon, start, build, fatal_call
):
    for _ in range(99):
        run(build.driver(), "work 1", env=daemon.env)
    victim = start().do("thread", "work 1000", f"die_at {call_numbers(fatal_call)}")
    victim.tell("attach", daemon.socket)
    assert victim.finish()[0] == -signal.SIGSYS
    snapshot = daemon.snapshot()
    assert (calls_in(snapshot)["handler"], loss_kinds(snapshot)) == (99, ["unfinished"])
    assert snapshot.losses[0].pids == (victim.pid,)
    strict = shmprof(
        "export", "--format", "profdata", "-o", "out", "--strict", env=daemon.env, status=1
    )
    assert f"pid {victim.pid}" in strict.stderr
