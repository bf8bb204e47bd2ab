"""Every way to attach at startup, and that no failure of one reaches the program."""

import contextlib
import re
import socket
import threading
from pathlib import Path

import pytest

from shmprof.profile.region_file import read_region_file
from shmprof.protocol import region
from shmprof.protocol.fields import pack
from tests.support.commands import ROOT, run, shmprof
from tests.support.processes import calls_in, loss_kinds

STOCK_WARNING = "warning: GOCOVERDIR not set, no coverage data emitted\n"
WORK = {"input": "work 3\nexit 7\n", "status": 7}


def test_it_attaches_on_each_backing_and_keeps_no_descriptor(driver, start_daemon, start, backing):
    daemon = start_daemon(backing=backing)
    env = daemon.env | {"SHMPROF_NAME": "web", "SHMPROF_LABELS": "env=prod"}
    program = start(driver, env=env).do("work 3")
    (process,) = daemon.ps().processes
    assert (process.pid, process.source.name) == (program.pid, "web")
    assert dict(process.source.labels) == {"env": "prod"}
    links = [str(one.readlink()) for one in Path(f"/proc/{program.pid}/fd").iterdir()]
    assert not [link for link in links if "shmprof-" in link or "socket" in link]
    daemon.stop()
    program.do("work 3")
    if backing != "memfd":
        assert daemon.start().calls()["shop.price"] == 7
    assert program.finish() == (0, "")


def test_it_attaches_by_an_inherited_connection_in_an_empty_sandbox(driver, daemon):
    sandbox = ["bwrap", "--unshare-all", "--ro-bind", driver, "/server", "/server"]
    assert shmprof("run", "--fd", "--", *sandbox, env=daemon.env, **WORK).stderr == ""
    assert daemon.calls(name="server")["shop.price"] == 4


def test_a_supplied_region_serves_one_program_and_must_be_large_enough(driver):
    with open("region", "w+b") as file:
        env = {"SHMPROF_REGION_FD": file.fileno(), "SHMPROF_LOG": "stderr"}
        options = {"env": env, "pass_fds": [file.fileno()], **WORK}
        file.truncate(4096)
        assert "size it with `shmprof size`" in run(driver, **options).stderr
        file.truncate(int(shmprof("size", driver).stdout))
        assert "attached to a supplied region" in run(driver, **options).stderr
        assert "the region is in use" in run(driver, **options).stderr
        snapshot = read_region_file(file.fileno())
    assert (calls_in(snapshot)["shop.price"], loss_kinds(snapshot)) == (4, [])


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"SHMPROF_SOCKET": "nowhere"}, "there is no such socket"),
        ({"SHMPROF_SOCKET": "long" * 30}, "at most 107 bytes"),
        ({"SHMPROF_FD": "0"}, "descriptor 0 is not connected to a daemon"),
        ({"SHMPROF_FD": "0:1"}, "not the one that the environment names"),
        ({"SHMPROF_REGION_FD": "99"}, "is not open"),
        ({"SHMPROF_SOCKET": "nowhere", "SHMPROF_LABELS": "env"}, "key=value"),
        ({"SHMPROF_SOCKET": "nowhere", "SHMPROF_NAME": "n" * 256}, "Shorten"),
    ],
)
def test_a_failed_attach_leaves_stock_behaviour_and_says_why_in_the_log(driver, env, cause):
    result = run(driver, env=env, **WORK)
    assert (result.stdout, result.stderr) == ("0\n", STOCK_WARNING)
    assert cause in run(driver, env=env | {"SHMPROF_LOG": "stderr"}, **WORK).stderr


def test_run_says_why_nothing_attached(driver):
    result = shmprof("run", "--", "env", "SHMPROF_LABELS=env", driver, **WORK)
    assert "SHMPROF_LABELS must look like" in result.stderr


def test_a_stopped_daemon_costs_only_the_timeout(driver, daemon):
    daemon.freeze()
    env = daemon.env | {"SHMPROF_TIMEOUT": 0.05, "SHMPROF_LOG": "stderr"}
    assert "did not answer in time" in run(driver, env=env, **WORK).stderr


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (pack({"op": "error", "errno": 13, "message": "no\nway"}), "refused: no?way (errno 13)"),
        (pack({"op": "region"}), "not a shmprof daemon"),
        (pack({"op": "need", "key": b"other"}), "not a shmprof daemon"),
        (b"\x81\xa2op\xdb\xff\xff\xff\xff", "not a shmprof daemon"),
        (b"\x8f\xcf", "not a shmprof daemon"),
        (b"", "the connection failed"),
    ],
)
def test_no_reply_harms_the_program(driver, reply, cause):
    def answer():
        with contextlib.closing(listener.accept()[0]) as connection:
            connection.recv(65536)
            connection.send(reply)

    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind("mock")
        listener.listen()
        (thread := threading.Thread(target=answer)).start()
        result = run(driver, env={"SHMPROF_SOCKET": "mock", "SHMPROF_LOG": "stderr"}, **WORK)
        thread.join()
    assert cause in result.stderr


def test_the_clients_constants_are_the_protocols():
    text = (ROOT / "client/go/region.go").read_text()
    found = {name: int(value, 0) for name, value in re.findall(r"(\w+) += (\d\w*)\n", text)}
    assert found == {
        "regionMagic": int.from_bytes(region.REGION_MAGIC, "little"),
        "regionVersion": region.REGION_VERSION,
        "nameSize": region.NAME_SIZE,
        "labelsSize": region.LABELS_SIZE,
        "pathSize": region.PATH_SIZE,
        "entryReady": region.EntryFlag.READY,
        "entryCopied": region.EntryFlag.COPIED,
    }
