"""The unit files, and the daemon's side of activation, readiness and the descriptor store."""

import contextlib
import os
import socket
import sys

import pytest

from shmprof.protocol.errors import RefusedError
from shmprof.transport import channel
from tests.support.client import RawClient
from tests.support.commands import ROOT, SHMPROF, error_of, run
from tests.support.processes import Daemon

# Moves the passed descriptors to 3, 4, ... and sets LISTEN_PID, as a service manager does.
ACTIVATE = """
import fcntl, os, sys
copies = [fcntl.fcntl(int(fd), fcntl.F_DUPFD_CLOEXEC, 500) for fd in sys.argv[1].split()]
os.closerange(3, 500)
for index, fd in enumerate(copies):
    os.dup2(fd, 3 + index)
os.execve(sys.argv[2], sys.argv[2:], os.environ | {"LISTEN_PID": str(os.getpid())})
"""


class Manager:
    """Follows sd_notify(3) and sd_listen_fds(3): holds the sockets and stored descriptors."""

    def __init__(self, directory, stack):
        self.directory, self.store, self.received = directory, {}, []
        directory.mkdir()
        self.notify = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.notify.bind(str(directory / "notify"))
        self.sockets = {}
        for name, file in (("control", "socket"), ("attach", "attach")):
            self.sockets[name] = stack.enter_context(
                socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            )
            self.sockets[name].setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            self.sockets[name].bind(str(directory / file))
            self.sockets[name].listen()

    def wait_for(self, text):
        while True:
            packet = channel.receive(self.notify)
            fields = dict(line.split("=", 1) for line in packet.data.decode().splitlines())
            self.received.append(fields)
            if "FDSTORE" in fields:
                for descriptor in packet.descriptors:
                    self.store.setdefault(fields["FDNAME"], descriptor)
            elif "FDSTOREREMOVE" in fields:
                self.store.pop(fields["FDNAME"]).close()
            if text in fields:
                return

    def start(self, config=""):
        passed = {name: one.fileno() for name, one in (self.sockets | self.store).items()}
        env = {"NOTIFY_SOCKET": self.directory / "notify", "LISTEN_FDS": len(passed)}
        env["LISTEN_FDNAMES"] = ":".join(passed)
        prefix = [sys.executable, "-c", ACTIVATE, " ".join(map(str, passed.values()))]
        daemon = Daemon(self.directory, config=config, prefix=prefix, env=env)
        try:
            daemon.start(pass_fds=list(passed.values()))
        except AssertionError:
            daemon.process.communicate()
            return daemon
        self.wait_for("READY")
        return daemon


@pytest.fixture
def manager(here):
    with contextlib.ExitStack() as stack:
        yield Manager(here / "daemon", stack)


def test_the_descriptor_store_saves_a_memfd_whose_process_died_meanwhile(manager, start):
    daemon = manager.start()
    try:
        server = start(env={"SHMPROF_SOCKET": manager.directory / "attach"}).do("work 2")
        manager.wait_for("FDSTORE")
        assert "can only attach" in error_of("ps", "--socket", manager.directory / "attach")
        daemon.kill()
        server.do("work 3", "children 1 work 4").kill()

        daemon = manager.start()
        assert (daemon.calls()["handler"], daemon.snapshot().losses) == (9, ())
        while manager.store:
            manager.wait_for("FDSTOREREMOVE")
    finally:
        assert daemon.stop() == 0
    manager.wait_for("STOPPING")
    assert os.path.exists(daemon.socket)


def test_a_descriptor_that_the_manager_has_is_not_sent_again(manager, start):
    daemon = manager.start()
    try:
        server = start(env=daemon.env).do("work 2")
        manager.wait_for("FDSTORE")
        daemon.kill()
        daemon = manager.start()
        assert sum("FDSTORE" in fields for fields in manager.received) == 1
        server.kill()
        assert daemon.calls()["handler"] == 2
        manager.wait_for("FDSTOREREMOVE")
    finally:
        daemon.stop()


def test_a_bad_config_fails_one_start_and_then_the_last_good_one_is_used(manager):
    assert manager.start("limits.labels = 1").stop() == 0
    assert manager.start("limits.lables = 2").process.returncode == 1
    daemon = manager.start("limits.lables = 2")
    try:
        assert "did you mean limits.labels" in manager.received[-2]["STATUS"]
        with RawClient(daemon.socket) as client, pytest.raises(RefusedError, match="labels is 1"):
            client.attach(labels=b"a=1,b=2")
    finally:
        daemon.stop()


def test_log_lines_carry_a_priority_and_no_time_for_the_journal(here):
    script = 'JOURNAL_STREAM=$(stat -Lc %d:%i /proc/self/fd/2) exec "$@"'
    with Daemon(here / "daemon", prefix=["sh", "-c", script, "sh"]) as daemon:
        assert daemon.log[0].startswith("<6>listening on")


@pytest.mark.wide
def test_systemd_accepts_the_units(here):
    for unit in (ROOT / "deploy/systemd").iterdir():
        (here / unit.name).write_text(unit.read_text().replace("/opt/shmprof/bin/shmprof", SHMPROF))
    result = run("systemd-analyze", "verify", "--man=no", *here.glob("shmprof*"))
    assert result.stderr == ""
