"""Deleting counts frees room on a state disk that has none left."""

import shutil

import numpy as np
import pytest

from shmprof.protocol.errors import RefusedError
from tests.support.client import PAGE, RawClient, manifest, region_bytes
from tests.support.commands import shmprof
from tests.support.mounts import fill, small_disk
from tests.support.processes import wait_until

WORDS = 128 << 10
SIZE = 6 * WORDS  # the least that they can take up


@pytest.fixture
def disk(root, here):
    """Its reserve of 4 MiB is less than what the tests delete."""
    with small_disk(here / "daemon/state", "32m") as path:
        yield path


def count(daemon, name, number):
    """Returns a running process whose counts do not compress, and their sum."""
    counts = np.random.default_rng(number).integers(2**47, 2**48, WORDS).tolist()
    client, labels = RawClient(daemon.socket), f"number={number}".encode()
    client.attach(name.encode(), labels, 2 * PAGE + 8 * WORDS, manifest(WORDS))
    client.write(region_bytes(counts))
    return client, sum(counts)


def save(daemon, name, processes):
    sums = []
    for number in range(processes):
        client, total = count(daemon, name, number)
        client.close()
        sums.append(total)
    daemon.wait_for_folds()
    return sums


def sums_in(daemon):
    return [sum(one.segments["counters"].tolist()) for one in daemon.snapshot().series]


@pytest.mark.wide
def test_forget_frees_room_and_then_saves_what_could_not_be_saved(start_daemon, disk):
    daemon = start_daemon()
    save(daemon, "old", 7)
    kept = save(daemon, "new", 2)
    client, total = count(daemon, "unsaved", 9)
    fill(disk / "filler")
    client.close()
    wait_until(lambda: any("error: cannot write" in line for line in daemon.log))
    assert daemon.forget(name="old") == 7
    daemon.wait_for_folds()
    assert shutil.disk_usage(disk).free > 5 * SIZE
    daemon.kill()
    assert sorted(sums_in(daemon.start())) == sorted([*kept, total])
    daemon.stop()


@pytest.mark.wide
@pytest.mark.parametrize("selection", [{}, {"window": "all"}], ids=["everything", "a window"])
def test_forget_frees_the_room_of_a_window_too(start_daemon, disk, selection):
    daemon = start_daemon()
    shmprof("window", "start", "all", env=daemon.env)
    save(daemon, "old", 7)
    shmprof("window", "stop", "all", env=daemon.env)
    daemon.stop()  # which removes the database's log, whose room could be used again
    daemon.start()
    fill(disk / "filler")
    daemon.forget(**selection)
    assert shutil.disk_usage(disk).free > 6 * SIZE
    assert len(sums_in(daemon)) == (7 if selection else 0)
    daemon.stop()


@pytest.mark.wide
def test_forget_says_what_it_did_if_it_has_no_room_for_running_processes(start_daemon, disk):
    daemon = start_daemon()
    save(daemon, "old", 1)
    running = [count(daemon, "running", number) for number in range(9)]
    fill(disk / "filler")
    with pytest.raises(RefusedError, match="forgot 1 series, but has no room"):
        daemon.forget()
    assert sorted(sums_in(daemon)) == sorted(total for _, total in running)
    (disk / "filler").unlink()
    assert (daemon.forget(), sum(sums_in(daemon))) == (9, 0)
    for client, _ in running:
        client.close()
    daemon.stop()


@pytest.mark.wide
def test_retention_frees_room_in_a_daemon_that_starts_on_a_full_disk(start_daemon, disk, here):
    daemon = start_daemon()
    save(daemon, "old", 1)
    kept = save(daemon, "new", 1)
    daemon.stop()
    fill(disk / "filler")
    (here / "config").write_text(f"retention.size = {9 * WORDS}")
    daemon.arguments += ["--config", str(here / "config")]
    daemon.start()
    wait_until(lambda: any("deleted 1" in line or "error" in line for line in daemon.log))
    assert (sums_in(daemon), shutil.disk_usage(disk).free > SIZE) == (kept, True)
    daemon.stop()
