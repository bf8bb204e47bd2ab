"""Manifests and catalogues are uploaded once, and dropped when nothing refers to them."""

import shutil
import sys
import threading
import time

import pytest

from shmprof.fleet import keys
from shmprof.fleet.objects import Objects
from shmprof.fleet.place import Place
from shmprof.fleet.push import Pusher
from tests.support.commands import run, shmprof
from tests.support.fleet import compact, objects_in, pulled, push, queried
from tests.support.processes import calls_in
from tests.support.python import write

SHARED = ("manifests", "templates", "functions")


def shared():
    return {path for kind in SHARED for path in objects_in(kind=kind)}


def expire():
    for kind in ("deltas", "counts", "losses", "packs"):
        shutil.rmtree(f"store/v1/{kind}", ignore_errors=True)


def totals():
    return calls_in(pulled())["handler"], {row[0]: row[3] for row in queried("hottest")}["handler"]


def test_only_the_changed_file_of_a_new_folder_is_uploaded(daemon, ask, here):
    def deploy(folder, calls, more=""):
        write(f"{folder}/lib.py", "def used(): pass\ndef unused(): pass\n")
        write(f"{folder}/empty.py", "")
        write(f"{folder}/app.py", f"import lib, empty\nfor _ in range({calls}): lib.used()\n{more}")
        options = ["--python", "--counts", "--name", "app", "--label", f"release={calls}"]
        shmprof("run", *options, "--", sys.executable, "app.py", cwd=folder, env=daemon.env)
        push(daemon)
        return shared()

    first = deploy("1", 3, "def retired(): pass")
    second = deploy("release-é", 40, "def fresh(): pass")
    assert sorted(path.parent.name for path in second - first) == ["functions", "templates"]
    local = daemon.snapshot().manifests
    old, new = (
        next(build for build, one in local.items() if f"/{folder}/lib.py".encode() in one.data)
        for folder in ("1", "release-é")
    )
    for _ in ("as pushed", "compacted"):
        assert pulled().manifests == local
        assert [row[:4] for row in ask("hottest", "--label", "release=40")] == [
            ["used", f"{here}/release-é/lib.py", "calls", 40]
        ]
        assert [row[3] for row in ask("hottest")] == [43]
        for build, total in [(old, 3), (new, 40)]:
            assert [row[3] for row in ask("hottest", "--build", build)] == [total]
        assert [row[0] for row in ask("never-run")] == ["fresh", "unused"]
        assert (compact().dropped, shared()) == (0, second)


def test_what_only_expired_days_used_is_dropped_and_later_deleted(daemon, build, monkeypatch):
    run(build.sample(), env=daemon.env)
    push(daemon)
    unused = shared()
    assert compact().dropped == 0
    expire()
    run(build.driver(), "work 3", env=daemon.env)
    push(daemon)
    used = shared() - unused
    assert compact("2000-01-01", grace=3600).dropped == 0
    assert (compact("2000-01-01").dropped, shared()) == (len(unused), used)
    assert (compact().dropped, len(objects_in(kind="dropped"))) == (0, len(unused))
    later = time.time() + 31 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    compact()
    assert (objects_in(kind="dropped"), shared(), totals()) == ([], used, (3, 3))


@pytest.fixture
def unused(daemon, start):
    """A running program whose manifest and catalogue are in a store with no deltas."""
    server = start(env=daemon.env).do("work 1")
    push(daemon)
    expire()
    return server.do("work 20")


def test_a_push_puts_back_what_is_dropped_after_it_has_looked(daemon, unused, monkeypatch):
    put, lock, dropped = Objects.put, threading.Lock(), []

    def drop_first(objects, key, data):
        if keys.Stamp.of_key(key):
            with lock:
                dropped.extend([] if dropped else [compact().dropped])
        put(objects, key, data)

    monkeypatch.setattr(Objects, "put", drop_first)
    push(daemon)
    assert (dropped, len(shared()), totals()) == ([2], 2, (20, 20))


def test_compact_puts_back_what_a_push_uses_after_it_has_looked(daemon, unused, monkeypatch):
    delete = Objects.delete

    def push_first(objects, doomed):
        if any(map(keys.is_shared, doomed)):
            assert push(daemon).objects == 2
        delete(objects, doomed)

    monkeypatch.setattr(Objects, "delete", push_first)
    assert (compact().dropped, len(shared()), totals()) == (0, 2, (20, 20))


def test_an_agent_that_relies_on_a_dropped_manifest_costs_no_count(daemon, unused):
    agent = Pusher(daemon.socket, Place.parse("store"), "host")
    agent.push()
    expire()
    assert compact().dropped == 2
    unused.do("work 300")
    assert (agent.push().objects, calls_in(pulled())["handler"]) == (2, 300)
    compact()
    assert (len(shared()), totals()) == (2, (300, 300))


def test_an_agent_looks_again_for_what_it_has_not_used_for_a_day(daemon, unused, monkeypatch):
    agent, later = Pusher(daemon.socket, Place.parse("store"), "host"), time.time() + 2 * 86400
    agent.push()
    expire()
    compact()
    unused.do("work 300")
    monkeypatch.setattr(time, "time", lambda: later)
    assert (agent.push().objects, totals()) == (4, (300, 300))


def test_nothing_is_dropped_while_a_delta_cannot_be_read(daemon, unused):
    push(daemon)
    (delta,) = objects_in()
    delta.write_bytes(b"")
    assert (compact("2000-01-01").dropped, len(shared())) == (0, 2)
