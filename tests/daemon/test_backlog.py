"""Ended regions and slow work hold nobody up."""

import os
import socket
import struct

import pytest

from shmprof.control import Collector
from shmprof.daemon.counting.interludes import Interludes
from shmprof.protocol.errors import RefusedError
from shmprof.protocol.messages import Role
from tests.support.client import RawClient
from tests.support.commands import run
from tests.support.processes import loss_kinds, wait_until


def test_an_attach_at_the_limit_waits_for_ended_regions_to_be_folded(start_daemon, build):
    daemon = start_daemon(config="[limits]\nregions_per_user = 2")
    for _ in range(20):
        run(build.driver(), "status,work 1", env=daemon.env | {"SHMPROF_TIMEOUT": 200})
    assert (daemon.calls()["handler"], daemon.snapshot().losses) == (20, ())


def test_children_that_pile_up_for_a_stopped_daemon_are_not_refused(start_daemon, start):
    daemon = start_daemon(config="[limits]\nregions_per_user = 40")
    server = start(env=daemon.env).do("status")
    daemon.freeze()
    server.do("serve 1000 4 work 1")
    server.finish()
    daemon.thaw()
    assert daemon.ps().losses == []
    assert (daemon.calls()["handler"], daemon.snapshot().losses) == (1000, ())
    daemon.wait_for_folds()
    assert (daemon.calls()["handler"], daemon.snapshot().losses) == (1000, ())


def test_listings_during_a_fold_are_consistent(daemon, start):
    """Each listing has the loss once, whether a region, the fold or the totals hold it then."""
    server = start(env=daemon.env).do("status")
    with RawClient(daemon.socket) as unfinished:
        unfinished.attach()
    daemon.freeze()
    server.do("children 150 pid")
    daemon.thaw()
    answers = []
    with Collector.connect(daemon.socket) as collector:
        while not answers or len(daemon.held_regions()) > 1:
            listing = collector.processes()
            answers.append(([one.pid for one in listing.processes], loss_kinds(listing)))
            assert [loss.times for loss in listing.losses] == [1]
    assert answers == [([server.pid], ["unfinished"])] * len(answers)


def test_interludes_leave_a_long_job_half_of_the_time(monkeypatch):
    clock = [100.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])

    def take_ten_seconds():
        clock[0] += 10
        return "done"

    interludes = Interludes()
    first = interludes.add(take_ten_seconds)
    interludes.offer_pause()
    second = interludes.add(lambda: 1 / 0)
    clock[0] += 9
    interludes.offer_pause()
    assert (first.result(0), second.done()) == ("done", False)
    clock[0] += 1
    interludes.offer_pause()
    assert isinstance(second.exception(0), ZeroDivisionError)


def lingering_socket(listening):
    """A connection on loopback whose last close() blocks, until its peer is closed."""
    slow = socket.socket()
    slow.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    slow.connect(listening.getsockname())
    slow.setblocking(False)
    with pytest.raises(BlockingIOError):
        while True:
            slow.send(bytes(4096))
    slow.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 1000))
    return slow


def test_descriptors_that_block_in_close_take_one_thread(daemon, build):
    def count(directory):
        return len(os.listdir(f"/proc/{daemon.process.pid}/{directory}"))

    run(build.driver(), "pid", env=daemon.env)  # the first manifest starts a thread
    daemon.wait_for_folds()
    threads = count("task")
    with socket.socket() as listening:
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        listening.bind(("127.0.0.1", 0))
        listening.listen(64)
        with RawClient(daemon.socket) as client:
            client.send("hello")
            daemon.ps()
            descriptors = count("fd")
            daemon.freeze()  # so that the daemon's copy of each is the last
            for _ in range(20):
                with lingering_socket(listening) as slow:
                    client.send("hello", Role.ATTACH, slow)
            daemon.thaw()
            for _ in range(20):
                with pytest.raises(RefusedError, match="one sealed memfd"):
                    client.receive()
            assert count("task") == threads + 1
            run(build.driver(), "work 3", env=daemon.env)
            assert daemon.calls()["handler"] == 3
    wait_until(lambda: count("task") == threads and count("fd") <= descriptors)
