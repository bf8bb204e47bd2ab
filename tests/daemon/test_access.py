"""Each user has their own profiles, and nobody else's."""

import contextlib
import errno
import sqlite3

import pytest

from shmprof.control import Collector
from shmprof.protocol.errors import RefusedError
from tests.support.client import RawClient, manifest, region_bytes
from tests.support.commands import error_of, run
from tests.support.processes import calls_in
from tests.support.users import as_user

ALICE, BOB, ADMINS = 40001, 40002, 40100


def collector_of(uid, daemon, groups=()):
    with as_user(uid, groups):
        return Collector.connect(daemon.socket)


def test_a_user_sees_and_forgets_only_their_own(root, start_daemon, start, build):
    daemon = start_daemon(config=f"[access]\nadmin_group = {ADMINS}")
    for uid, count in ((ALICE, 2), (BOB, 30)):
        run(build.driver(), f"work {count}", env=daemon.env, user=uid)
    daemon.wait_for_folds()
    bobs = start(env=daemon.env, user=BOB).do("work 400")
    with as_user(BOB):
        loser = RawClient(daemon.socket)
    with loser:
        loser.attach()

    with collector_of(ALICE, daemon) as alice:
        assert (calls_in(alice.snapshot())["handler"], alice.snapshot().losses) == (2, ())
        assert (alice.processes().processes, alice.processes().losses) == ([], [])
        assert alice.snapshot(pid=bobs.pid).series == ()
        assert (alice.forget(pid=bobs.pid), alice.forget()) == (0, 1)
    # More groups than Python's getsockopt could return.
    with collector_of(ALICE, daemon, groups=[*range(1, 400), ADMINS]) as admin:
        assert calls_in(admin.snapshot())["handler"] == 430
    assert (daemon.calls()["handler"], [loss.source.owner for loss in daemon.ps().losses]) == (
        430,
        [BOB],
    )


def test_the_config_can_narrow_who_connects(root, start_daemon, start):
    daemon = start_daemon(config=f"[access]\nusers = [{ALICE}]\ngroups = [{ADMINS}]")
    assert start(env=daemon.env, user=ALICE)("status") == 0
    assert start(env=daemon.env, user=BOB, extra_groups=[ADMINS])("status") == 0
    assert start(env=daemon.env, user=BOB, extra_groups=[])("status") == -errno.EACCES
    with collector_of(BOB, daemon) as bob, pytest.raises(RefusedError, match="may not use"):
        bob.snapshot()


def test_claiming_anothers_key_or_build_changes_nothing_of_theirs(root, daemon, build):
    run(build.driver(), "work 2", env=daemon.env, user=ALICE)
    (known,) = daemon.snapshot().manifests.values()
    with contextlib.closing(sqlite3.connect(daemon.state / "processes.db")) as records:
        (key,) = records.execute("SELECT key FROM claims").fetchone()
    words = known.layout.words
    for claimed_key, described in ((key, manifest(words)), (b"x" * 16, known.data)):
        with as_user(BOB):
            bob = RawClient(daemon.socket)
        with bob:
            assert bob.attach(b"driver", described=described, key=claimed_key, size=1 << 16)
            bob.write(region_bytes([999] * words, key=claimed_key))
    run(build.driver(), "work 3", env=daemon.env, user=ALICE)
    with collector_of(ALICE, daemon) as alice:
        assert (calls_in(alice.snapshot())["handler"], alice.snapshot().losses) == (5, ())


def test_the_attach_socket_offers_attaching_alone(start_daemon, build, here):
    daemon = start_daemon(options=["--attach-socket", here / "attach"])
    run(build.driver(), "work 2,children 1 work 1", env={"SHMPROF_SOCKET": here / "attach"})
    for command in (["ps"], ["show"], ["forget", "--all"]):
        assert "can only attach" in error_of(*command, "--socket", here / "attach")
    assert daemon.calls()["handler"] == 3
