"""A region that was made ahead is granted under the same rules as any other."""

import contextlib
import errno
import os

import pytest

from shmprof.protocol.errors import RefusedError
from shmprof.protocol.messages import Role
from tests.support.client import RawClient, manifest, region_bytes
from tests.support.commands import run
from tests.support.processes import loss_kinds, wait_until


def attach_until_a_blank_is_granted(daemon, **request):
    """Returns the client that got it."""
    while True:
        blanks, client = daemon.blanks(), RawClient(daemon.socket)
        client.attach(**request)
        client.write(region_bytes([1] * 512, manifest()))
        if os.fstat(client.region.fileno()).st_ino in blanks:
            return client
        client.close()
        daemon.ps()  # after which it has made the next one


def test_short_runs_are_exact_and_leave_no_blank_behind(daemon, build):
    run("sh", "-c", f"for n in $(seq 200); do {build.driver()} 'work 3'; done", env=daemon.env)
    assert (daemon.calls()["handler"], daemon.snapshot().losses) == (600, ())
    wait_until(lambda: not daemon.blanks())


def test_a_kill_right_after_the_grant_is_a_named_loss(daemon):
    with attach_until_a_blank_is_granted(daemon):
        daemon.kill()
    assert loss_kinds(daemon.start().snapshot()) == ["unrecovered"]


def test_the_next_process_has_its_own_name_and_manifest(daemon):
    attach_until_a_blank_is_granted(daemon).close()
    with attach_until_a_blank_is_granted(daemon, name=b"other", labels=b"a=1"):
        assert [str(one.source) for one in daemon.ps().processes] == ["other{a=1}"]
        with RawClient(daemon.socket) as client:
            assert client.attach(key=b"another key here")


def test_its_connection_can_only_attach(daemon):
    with attach_until_a_blank_is_granted(daemon) as client:
        client.send("ps", Role.CONTROL, select={})
        with pytest.raises(RefusedError) as refusal:
            client.receive()
    assert refusal.value.errno == errno.EPERM


def test_it_does_not_get_past_a_limit(start_daemon):
    daemon, granted = start_daemon(config="[limits]\nregions_per_user = 20"), 0
    with contextlib.ExitStack() as stack, pytest.raises(RefusedError, match="too many regions"):
        while granted <= 20:
            stack.enter_context(RawClient(daemon.socket)).attach()
            granted += 1
    assert granted == 20
