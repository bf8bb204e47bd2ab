"""Past a limit, one client is refused and the others are served."""

import contextlib
import errno
import os
import socket

import pytest

from shmprof.control import Collector
from shmprof.protocol import messages
from shmprof.protocol.errors import RefusedError
from shmprof.protocol.messages import CLAIM, Role
from shmprof.transport import channel
from shmprof.transport.descriptor import Descriptor
from tests.support.client import RawClient, manifest, region_bytes
from tests.support.commands import NOBODY, run
from tests.support.processes import Daemon, loss_kinds, wait_until
from tests.support.users import as_user


@pytest.mark.parametrize(
    ("setting", "request_fields", "code"),
    [
        ("region_size = '1 MiB'", {"size": 2 << 20}, errno.EFBIG),
        ("manifest_size = '64 KiB'", {"described": manifest(body=bytes(70_000))}, errno.EFBIG),
        ("labels = 2", {"labels": b"a=1,b=2,c=3"}, errno.E2BIG),
        ("message_size = 4096", {"name": b"n" * 5000}, errno.EMSGSIZE),
        ("memory_per_user = '1 MiB'", {"size": 2 << 20}, errno.ENOMEM),
        ("disk_per_user = '64 KiB'", {"described": manifest(body=bytes(70_000))}, errno.EDQUOT),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
@pytest.mark.breadth
def test_a_request_past_a_limit_is_refused_by_that_limits_name(
    start_daemon, build, setting, request_fields, code
):
    daemon = start_daemon(config=f"[limits]\n{setting}")
    with (
        RawClient(daemon.socket) as client,
        pytest.raises(RefusedError, match=setting.split()[0]) as raised,
    ):
        client.attach(**request_fields)
    assert (raised.value.errno, loss_kinds(daemon.ps())) == (code, ["refused"])
    run(build.driver(), "work 1", env=daemon.env)
    assert daemon.calls()["handler"] == 1


@pytest.mark.parametrize(
    "setting", ["connections_per_user = 3", "regions_per_user = 3", "memory_per_user = 40000"]
)
def test_one_user_at_a_limit_does_not_keep_another_out(root, start_daemon, start, setting):
    daemon = start_daemon(config=f"[limits]\n{setting}")
    with contextlib.ExitStack() as stack:
        with pytest.raises(RefusedError, match=setting.split()[0]):
            for _ in range(4):
                with as_user(NOBODY):
                    client = stack.enter_context(RawClient(daemon.socket))
                with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                    client.attach()
                    continue
                client.receive()
        assert start(env=daemon.env, user=NOBODY)("status") < 0
        start(env=daemon.env).do("status", "work 1")
    daemon.wait_for_folds(left=1)
    start(env=daemon.env, user=NOBODY).do("status")


def test_a_user_cannot_take_all_of_the_daemons_descriptors(root, here, start):
    daemon = Daemon(here / "daemon", prefix=["prlimit", "--nofile=200:200"])
    with daemon, contextlib.ExitStack() as stack:
        with as_user(NOBODY):
            for _ in range(300):
                client = stack.enter_context(RawClient(daemon.socket))
        with pytest.raises(RefusedError, match="share of the daemon's descriptors"):
            client.receive()
        start(env=daemon.env).do("status", "work 1")
        assert daemon.calls()["handler"] == 1


def test_waiting_attaches_count_against_their_users_descriptors(root, here, start):
    daemon = Daemon(here / "daemon", prefix=["prlimit", "--nofile=200:200"])
    with daemon, contextlib.ExitStack() as stack:
        for number in range(200):
            with as_user(NOBODY):
                client = stack.enter_context(RawClient(daemon.socket))
            with contextlib.suppress(OSError):
                client.send(
                    "attach",
                    name=b"slow",
                    labels=b"",
                    size=1,
                    modules=CLAIM.pack(b"%16d" % number, 9),
                )
        start(env=daemon.env).do("status")
        assert {loss.source.owner for loss in daemon.ps().losses} == {NOBODY}


def test_an_answer_is_taken_back_when_its_connection_ends(daemon):
    with RawClient(daemon.socket) as client:
        client.send("ps", Role.CONTROL, select={})
        _, payload = client.receive()
        assert os.fstat(payload.fileno()).st_size
    with payload:
        wait_until(lambda: os.fstat(payload.fileno()).st_size == 0)


def test_a_snapshot_that_is_too_large_can_be_had_in_parts(start_daemon):
    daemon = start_daemon(config="[limits]\nsnapshot_size = 6000")
    for name in (b"a", b"b"):
        with RawClient(daemon.socket) as client:
            client.attach(name)
            client.write(region_bytes([2**50] * 512))
    with pytest.raises(RefusedError, match="snapshot_size"):
        daemon.snapshot()
    assert len(daemon.snapshot(name="a").series) == 1


def test_a_child_past_a_limit_is_a_named_loss(start_daemon, start):
    daemon = start_daemon(config="[limits]\nregions_per_user = 1")
    start(env=daemon.env).do("children 2 work 1")
    (loss,) = daemon.snapshot().losses
    assert (loss.kind, loss.times, "regions_per_user" in loss.detail) == ("refused", 2, True)


def test_forgetting_makes_room_for_new_series(start_daemon, start, build):
    daemon = start_daemon(config="[limits]\nseries_per_user = 2")
    for name in "ab":
        run(build.driver(), "pid", env=daemon.env | {"SHMPROF_NAME": name})
    daemon.wait_for_folds()
    assert start(env=daemon.env)("status") == -errno.EDQUOT
    daemon.forget()
    assert start(env=daemon.env)("status") == 0


def test_clients_that_stall_hold_nobody_up(daemon, start):
    with RawClient(daemon.socket) as silent, RawClient(daemon.socket) as deaf:
        silent.send(
            "attach",
            name=b"slow",
            labels=b"",
            size=4096,
            modules=b"k" * 16 + (9).to_bytes(8, "little"),
        )
        for _ in range(2000):
            deaf.send("snapshot", Role.CONTROL, select={})
        start(env=daemon.env).do("status", "work 1")
        assert daemon.calls()["handler"] == 1
        assert deaf.receive()[0].get("op", str) == "payload"
        with pytest.raises(RefusedError, match="has not been read"):
            deaf.receive()
    assert loss_kinds(daemon.snapshot()) == ["unfinished"]


def test_an_attach_does_not_wait_for_a_snapshot_that_is_under_way(daemon, start, build):
    with RawClient(daemon.socket) as client:
        client.attach()
        client.write(region_bytes([1] * 512))
    daemon.wait_for_folds()
    # A pipe in place of the manifest holds the snapshot up for as long as we like.
    (path,) = (daemon.state / "builds").iterdir()
    path.unlink()
    os.mkfifo(path)
    with RawClient(daemon.socket) as reader:
        reader.send("snapshot", Role.CONTROL, select={})
        with open(path, "wb") as pipe:
            start(env=daemon.env).do("status", "children 1 work 1")
            pipe.write(manifest())
        assert reader.receive()[0].get("op", str) == "payload"


@pytest.mark.wide
def test_the_running_sums_of_what_is_stored_equal_those_of_a_fresh_start(daemon, start, build):
    def stored():
        with Collector.connect(daemon.socket) as collector:
            status = collector.status()
        return status.stored_series, status.stored_bytes

    with Collector.connect(daemon.socket) as collector:
        for name in ("kept", "forgotten", "kept"):
            with collector.window("again"):
                run(build.driver(), "work 300", env=daemon.env | {"SHMPROF_NAME": name})
            daemon.wait_for_folds()
            collector.cut("store", "place", "host")
            collector.delivered(collector.pending("store").id)
        collector.forget(name="forgotten")
    before = stored()
    daemon.stop()
    daemon.start()
    assert (stored(), before[0]) == (before, 1)


def test_dials_that_come_together_at_the_descriptor_limit_are_served_or_named(start_daemon):
    daemon = start_daemon(prefix=("prlimit", "--nofile=256:256"))
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(RawClient(daemon.socket)) for _ in range(140)]
        daemon.ps()
        daemon.freeze()
        ends = []
        for client in clients:
            own, other = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            with Descriptor(other.detach()) as given:
                client.send("dial", descriptor=given)
            ends.append(stack.enter_context(own))
            own.send(messages.request(Role.ATTACH, "ps"))
        daemon.thaw()
        answers = [channel.receive(one).data for one in ends]
    wait_until(lambda: len(os.listdir(f"/proc/{daemon.process.pid}/fd")) < 50)
    served = sum(b"can only attach" in answer for answer in answers)
    assert 0 < served < 140
    assert [one.times for one in daemon.snapshot().losses] == [140 - served]
