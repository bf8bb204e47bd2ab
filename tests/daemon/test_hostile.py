"""A client that lies, scribbles or truncates spoils its own profile and nothing else."""

import mmap
import os
import random
import socket

import pytest

from shmprof.protocol.errors import RefusedError
from shmprof.protocol.fields import pack
from shmprof.protocol.messages import Role, request
from shmprof.transport import channel
from shmprof.transport.descriptor import Descriptor
from shmprof.transport.memory import create_memfd
from tests.support.client import PAGE, RawClient, manifest, region_bytes
from tests.support.commands import run, shmprof
from tests.support.processes import calls_in, loss_kinds, wait_until
from tests.support.stock import export_lcov

SO_PEEK_OFF = 42
ONES = [1] * 512
LIES = {
    "noise": random.Random(1).randbytes(3 * PAGE),
    "a newer version": region_bytes(ONES, header={"version": 9}),
    "an entry outside": region_bytes(ONES, header={"newest_entry": 2**63}),
    "a circle": region_bytes(ONES, entry={"older_entry": PAGE}),
    "words outside": region_bytes(ONES, entry={"live": 2**64 - 8}),
    "misaligned words": region_bytes(ONES, entry={"live": 2 * PAGE + 1}),
    "another size": region_bytes(ONES, entry={"words": 3}),
    "no end of words": region_bytes(ONES, entry={"words": 2**61}),
    "an unknown key": region_bytes(ONES, key=b"?" * 16),
    "a bad manifest": region_bytes(ONES, b"\xc1", key=b"?" * 16),
    "a vast manifest": region_bytes(
        ONES, key=b"?" * 16, entry={"manifest": 8, "manifest_size": 2**60}
    ),
    "a vast path": region_bytes(ONES, entry={"path_size": 2**31}),
    "a tag with no correction": region_bytes([2**63] * 512),
    "an impossible count": region_bytes([2**60] * 512),
    "no inherited array": region_bytes(ONES, entry={"flags": 0x11}),
}


def assert_only_the_liar_suffers(daemon, client, build):
    run(build.driver(), "work 3", env=daemon.env)
    for _ in ("running", "folded"):
        snapshot = daemon.snapshot()
        assert calls_in(snapshot)["handler"] == 3
        assert [(loss.source.name, loss.kind) for loss in snapshot.losses] == [
            ("handmade", "damaged")
        ]
        daemon.ps()
        client.close()
        daemon.forget(name="nobody")  # folds at once


@pytest.mark.parametrize("lie", LIES)
@pytest.mark.breadth
def test_a_lie_in_a_region(daemon, build, lie):
    with RawClient(daemon.socket) as client:
        client.attach()
        client.write(LIES[lie])
        assert_only_the_liar_suffers(daemon, client, build)


@pytest.mark.parametrize("size", [0, PAGE + 8, 2 * PAGE + 8, 40 * PAGE])
@pytest.mark.parametrize("backing", ["shm", "file"])
@pytest.mark.breadth
def test_a_truncated_region(start_daemon, build, backing, size):
    daemon = start_daemon(backing=backing)
    with RawClient(daemon.socket) as client:
        client.attach(size=102 * PAGE, described=manifest(51200))
        client.write(region_bytes([1] * 51200))
        os.ftruncate(client.region.fileno(), size)
        assert_only_the_liar_suffers(daemon, client, build)


def test_a_memfd_cannot_be_resized(daemon):
    with RawClient(daemon.socket) as client:
        client.attach()
        for size in (0, 1 << 40):
            with pytest.raises(PermissionError):
                os.ftruncate(client.region.fileno(), size)


def test_a_damaged_region_falls_back_on_its_checkpoint(daemon):
    with RawClient(daemon.socket) as client:
        client.attach()
        client.write(region_bytes([7] * 512))
        daemon.stop()
        client.write(bytes(3 * PAGE))
        keep_mapped = mmap.mmap(client.region.fileno(), PAGE)
        snapshot = daemon.start().snapshot()
        keep_mapped.close()
    assert (snapshot.series[0].segments["counters"][0], loss_kinds(snapshot)) == (7, ["damaged"])


@pytest.mark.parametrize(
    "described",
    [b"", b"\xc1", manifest(version=2), manifest(runs=[[0, 2**40, "counters"]])],
    ids=range(4),
)
def test_a_bad_manifest_is_refused_and_not_stored(daemon, described):
    with RawClient(daemon.socket) as client, pytest.raises(RefusedError):
        client.attach(described=described)
    assert (os.listdir(daemon.state / "builds"), loss_kinds(daemon.ps())) == ([], ["refused"])


def test_an_announcement_must_carry_a_sealed_memfd_once(daemon):
    fields = {"name": b"child", "labels": b"", "parent": 0, "device": 0}
    with RawClient(daemon.socket) as client, create_memfd("child", 3 * PAGE) as memory:
        client.send("hello")
        with Descriptor(os.open("file", os.O_CREAT | os.O_RDWR)) as file:
            client.send("announce", descriptor=file, **fields)
        with pytest.raises(RefusedError, match="sealed memfd"):
            client.receive()
        client.send("announce", **fields)
        os.pwrite(memory.fileno(), region_bytes(ONES, manifest()), 0)
        daemon.freeze()
        for _ in range(2):
            client.send("announce", descriptor=memory, **fields)
        daemon.thaw()
        snapshot = daemon.snapshot()
    assert (snapshot.series[0].segments["counters"][0], loss_kinds(snapshot)) == (1, ["refused"])


def test_bad_messages_leak_no_descriptor_and_leave_the_connection_usable(daemon):
    def open_descriptors():
        return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))

    before = open_descriptors()
    bad = [
        b"\xc1",
        pack([1]),
        pack({"op": 5}),
        pack({"op": "later"}),
        pack({"op": "dial"}),
        bytes(70_000),
    ]
    bad += [
        pack({"op": "ps", "select": {"pid": 2**64 - 1}}),
        pack({"op": "attach", "name": "text"}),
    ]
    with RawClient(daemon.socket) as client, create_memfd("extra", 1) as memory:
        client.send("hello", Role.CONTROL)
        for data in bad:
            for count in (0, 1, 200):
                socket.send_fds(client.socket, [data], [memory.fileno()] * count)
                with pytest.raises(RefusedError):
                    client.receive()
        client.send("forget", select={})
        assert client.receive()[0].get("series", int) == 0
    wait_until(lambda: open_descriptors() == before)


def test_a_dialled_socket_with_a_peek_offset_is_served(daemon):
    own, other = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    other.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    other.setsockopt(socket.SOL_SOCKET, SO_PEEK_OFF, 100_000)
    with own, RawClient(daemon.socket) as client, Descriptor(other.detach()) as given:
        client.send("dial", descriptor=given)
        own.send(request(Role.ATTACH, "ps"))
        assert b"can only attach" in channel.receive(own).data


def test_a_first_message_of_another_version_ends_the_connection(daemon):
    with RawClient(daemon.socket) as client:
        client.socket.send(pack({"op": "hello", "version": 2, "role": "attach"}))
        with pytest.raises(RefusedError, match="version 2"):
            client.receive()
        assert channel.receive(client.socket).data == b""


def test_a_body_that_no_reader_can_decode_costs_only_its_own_series(daemon, build):
    run(build.driver(), "work 3", env=daemon.env)
    with RawClient(daemon.socket) as client:
        client.attach(described=manifest(format="llvm", body=b"junk"))
        client.write(region_bytes(ONES))
    shown = shmprof("show", env=daemon.env).stdout
    assert ("3  handler" in shown, "unreadable" in shown) == (True, True)
    files, said = export_lcov(env=daemon.env)
    assert (files["driver.c"]["FNDA"]["handler"], "left out: handmade" in said) == (3, True)
    shmprof("export", "--format", "profdata", "-o", "out", "--strict", env=daemon.env, status=1)
