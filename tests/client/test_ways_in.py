"""Inherited connections, supplied regions, and attaching late with no source change."""

import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from shmprof.profile.snapshot_file import load
from tests.support.commands import error_of, run, shmprof
from tests.support.processes import Daemon, calls_in, loss_kinds, wait_until
from tests.support.stock import export_lcov, export_profdata, stock_calls


def region_file(size, name="region", fill=b""):
    with open(name, "wb") as file:
        file.write(bytes(8) + fill * (size - 8))
        file.truncate(size)
    return name


def test_a_connection_works_for_several_processes_and_without_the_path(daemon, start, build):
    server = start()
    connection = server("connect", daemon.socket)
    os.rename(daemon.socket, "elsewhere")
    server.do(f"children 8 attach_fd {connection},work 2")
    server.do(f"spawn SHMPROF_FD={connection} {build.driver()} 'work 5,children 1 work 1'")
    server.do(f"attach_fd {connection}", "name renamed")
    os.rename("elsewhere", daemon.socket)
    assert daemon.calls()["handler"] == 22
    assert [process.pid for process in daemon.ps().processes] == [server.pid]


def test_run_with_fd_passes_a_connection_and_no_path(daemon, build):
    script = f'test -z "$SHMPROF_SOCKET" && {build.driver()} "work 2" && {build.driver()} "work 3"'
    shmprof("run", "--fd", "--", "sh", "-c", script, env=daemon.env)
    assert daemon.calls()["handler"] == 5


@pytest.mark.parametrize("op", ["snapshot", "ps", "forget"])
def test_an_inherited_connection_can_only_attach(daemon, build, op):
    run(build.driver(), "work 2", env=daemon.env)
    script = f"""
import os, socket
from shmprof.protocol import messages
from shmprof.transport import channel
request = messages.request(messages.Role.CONTROL, "{op}", select={{}})
inherited = socket.socket(fileno=int(os.environ["SHMPROF_FD"].split(":")[0]))
ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
channel.send(inherited, messages.request(messages.Role.CONTROL, "dial"), theirs)
for connection in (inherited, ours):
    channel.send(connection, request)
    packet = channel.receive(connection)
    print(messages.Fields.unpack(packet.data).get("errno", int), len(packet.descriptors))
"""
    output = shmprof("run", "--fd", "--", sys.executable, "-c", script, env=daemon.env).stdout
    assert output == f"{errno.EPERM} 0\n" * 2
    assert daemon.calls()["handler"] == 2


@pytest.mark.parametrize("call", ["attach_region", "attach_memory"])
@pytest.mark.parametrize("fill", [b"", b"\xaa"], ids=["zeroed", "dirty"])
def test_a_supplied_region_is_read_with_no_daemon(start, call, fill):
    server = start().do("thread", "work 4")
    server.do(f"{call} {region_file(server('size'), fill=fill)}", "name supplied", "work 3").kill()
    files, _ = export_lcov("region", "--name", "supplied", "--strict")
    assert files["driver.c"]["FNDA"]["handler"] == 7
    assert stock_calls(export_profdata("out", "region"))["handler"] == 7


def test_size_gives_what_the_process_asks_for(start, build, version):
    options = {"compiler": f"clang-{version}"}
    program, plugin = (
        build.driver(**options),
        build.plugin("-DPADDING=9000", mode="--pgo", **options),
    )
    server = start(program)
    assert int(shmprof("size", program).stdout) == server("size")
    server.do(f"load 0 {plugin}")
    assert json.loads(shmprof("size", "--json", program, plugin).stdout) == {
        "bytes": server("size")
    }


def test_size_refuses_a_binary_that_cannot_attach(build):
    assert "was not linked with shmprof" in error_of("size", build.driver(stock=True))
    assert "is not there" in error_of("size", "missing")


def test_a_region_from_the_environment_holds_a_plugin_and_children(start, build):
    size = int(shmprof("size", build.driver(), build.plugin()).stdout)
    with open(region_file(size), "r+b") as region:
        env = {"SHMPROF_REGION_FD": f"{region.fileno()}:{os.stat('region').st_ino}"}
        server = start(env=env, pass_fds=[region.fileno()])
    server.do("status", f"load 0 {build.plugin()}", "call 0 2", "serially 5 work 10").finish()
    snapshot = load("region")
    assert (calls_in(snapshot)["plugin_work"], calls_in(snapshot)["handler"]) == (2, 50)
    assert set(loss_kinds(snapshot)) <= {"shared"}


@pytest.mark.parametrize("call", ["attach_region", "attach_memory"])
def test_a_region_that_is_too_small_or_in_use_is_refused(start, call):
    first, second = start(), start()
    size = first("size")
    assert first(call, region_file(size - 4096, "small")) == -errno.ENOSPC
    assert not any(Path("small").read_bytes())
    first.do(f"{call} {region_file(size)}", "work 2")
    assert second.do("work 5")(call, "region") == -errno.EBUSY
    second.finish()
    assert calls_in(load("region"))["handler"] == 2
    assert stock_calls("default.profraw")["handler"] == 5


def test_private_memory_is_refused(start):
    server = start()
    assert server("attach_private", region_file(server("size"))) == -errno.EINVAL


def test_a_library_that_does_not_fit_a_supplied_region_is_named(start, build):
    server = start()
    server.do(
        f"attach_region {region_file(server('size'))}", f"load 0 {build.plugin('-DPADDING=9000')}"
    )
    assert loss_kinds(load("region")) == ["dropped"]


@pytest.mark.parametrize("threaded", [False, True])
def test_each_stop_of_a_journey_holds_its_own_counts(daemon, start, threaded):
    server = start().do(*["thread"] * threaded, "work 1", f"attach {daemon.socket}", "work 2")
    server.do(f"attach_memory {region_file(server('size'))}", "work 4", "detach", "work 8")
    assert server("status") == -errno.ENOTCONN
    assert daemon.ps().processes == []
    server.do(f"attach {daemon.socket}", "work 16", "detach", "work 32").finish()
    assert daemon.calls()["handler"] == 1 + 2 + 8 + 16
    assert calls_in(load("region"))["handler"] == 4
    assert stock_calls("default.profraw")["handler"] == 32


def test_a_failed_switch_leaves_the_process_attached(daemon, start):
    server = start(env=daemon.env).do("work 1")
    assert server("attach missing") == -errno.ENOENT
    server.do("status", "work 1")
    assert daemon.calls()["handler"] == 2


def threads_and_handlers(pid):
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["Threads"]), int(status["SigCgt"], 16) & 0x7FFFFFFF


def test_there_is_no_thread_and_no_handler_unless_asked_for(daemon, start):
    assert threads_and_handlers(start(env=daemon.env).do("status").pid) == (1, 0)


@pytest.mark.parametrize("spelling", ["USR2", "SIGUSR2", str(int(signal.SIGUSR2))])
def test_a_process_attaches_on_the_signal_that_it_asked_for(daemon, start, spelling):
    server = start(env=daemon.env | {"SHMPROF_SIGNAL": spelling}).do("work 3", "clearenv")
    assert daemon.ps().processes == []
    assert threads_and_handlers(server.pid) == (1, 1 << signal.SIGUSR2 - 1)
    assert "has attached" in shmprof("attach", server.pid).stdout
    server.do("work 1")
    assert daemon.calls()["handler"] == 4
    assert "already" in shmprof("attach", server.pid).stdout


def test_attach_signals_no_process_that_has_not_asked(start):
    inherits = subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"SHMPROF_SIGNAL": "USR2"})
    linked = start().do("work 1")
    for pid in (inherits.pid, linked.pid):
        assert "has not asked for a signal" in error_of("attach", pid)
    inherits.communicate()
    assert (inherits.returncode, linked.finish()[0]) == (0, 0)
    assert "no process" in error_of("attach", inherits.pid)


def test_attach_reports_a_process_that_finds_no_daemon(start):
    server = start(env={"SHMPROF_SIGNAL": "USR2", "SHMPROF_SOCKET": "missing"}).do("work 1")
    assert "has not attached" in error_of("attach", server.pid, "--timeout", "0")
    assert server("status") == -errno.ENOENT


def test_a_process_and_its_child_retry_until_a_daemon_appears(start, here):
    daemon = Daemon(here / "daemon")
    server = start(env=daemon.env | {"SHMPROF_RETRY": "0.02"}).do("setup", "work 3")
    child = server("fork")
    assert server("status") == -errno.ENOENT
    with daemon:
        for pid in (server.pid, child):
            wait_until(lambda pid=pid: threads_and_handlers(pid)[0] == 1)
        server.do("status", "work 1")
        assert (daemon.calls()["setup"], daemon.calls()["handler"]) == (1, 4)


def test_an_unloaded_plugin_leaves_no_thread_or_handler_behind(build):
    env = {"SHMPROF_SOCKET": "missing", "SHMPROF_RETRY": "0.001", "SHMPROF_SIGNAL": "URG"}
    host = build("host", "host.c", mode=None, stock=True)
    _, early, late = run(host, build.plugin(), 200, env=env).stdout.splitlines()
    assert early == late
    assert stock_calls("default.profraw")["plugin_work"] == 200


def test_a_plugin_of_a_plain_host_comes_back_to_its_supplied_region(build):
    host = build("host", "host.c", mode=None, stock=True)
    with open(region_file(int(shmprof("size", build.plugin()).stdout)), "r+b") as region:
        env = {"SHMPROF_REGION_FD": region.fileno()}
        run(host, build.plugin(), 50, env=env, pass_fds=[region.fileno()])
    assert (calls_in(load("region"))["plugin_work"], load("region").losses) == (50, ())


def test_a_child_cannot_rename_its_parents_supplied_region(start):
    server = start()
    server.do(f"attach_region {region_file(server('size'))}")
    assert server("children 1 name other") == 1
    assert load("region").series[0].source.name == "driver"
