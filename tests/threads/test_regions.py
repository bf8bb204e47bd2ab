"""Lanes in supplied regions, in sandboxes, on full disks and against the daemon's limits."""

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shmprof.profile.mappings import Mappings
from shmprof.profile.region_reader import RegionReader
from shmprof.profile.series import Series
from shmprof.profile.snapshot_file import load
from shmprof.profile.summing import Unread
from shmprof.protocol.errors import MalformedError, RefusedError
from shmprof.protocol.manifest import Manifest
from shmprof.protocol.region import LANES, ROW_PAGES
from shmprof.protocol.source import Source
from shmprof.transport.memory import create_memfd
from tests.client.test_sandboxes import OWN_CALLS, OWN_FORK_CALLS, documented_calls
from tests.support.client import PAGE, RawClient, manifest
from tests.support.commands import run, shmprof
from tests.support.compilers import call_numbers
from tests.support.mounts import fill, small_disk
from tests.support.processes import calls_in, loss_kinds, wait_until

WORDS = PAGE // 8
LIBC_THREAD_CALLS = ["clone3", "mmap", "mprotect", "munmap", "madvise", "rt_sigprocmask", "futex"]
LIBC_THREAD_CALLS += ["rt_sigaction", "set_robust_list", "rseq", "exit", "brk", "getrandom"]
LIBC_THREAD_CALLS += ["arch_prctl"]  # the driver's own


def toil_in(snapshot):
    return calls_in(snapshot)["toil"], loss_kinds(snapshot)


@pytest.mark.parametrize("way", ["attach_region", "attach_memory"])
def test_a_supplied_region_with_old_data_in_it(start, build, compiler, way):
    program = build.crew(compiler=compiler)
    server = start(program).do("together 3 1000")
    size = int(shmprof("size", program).stdout)
    assert server("size") <= size
    Path("region").write_bytes(bytes(8) + b"\x07" * (2 * size - 8))
    server.do(f"{way} region", "together 7 100000", "children 1 together 9 1000")
    assert toil_in(load("region")) == (712_000, [])


def test_a_supplied_file_is_allocated_only_for_the_lanes_in_use(start, build):
    program = build.crew("-DWIDE=20000")
    size = int(shmprof("size", program).stdout)
    with open("region", "wb") as region:
        region.truncate(size)
    start(program).do("attach_region region", "sweeping 3", "together 3 10")
    assert toil_in(load("region")) == (30, [])
    assert os.stat("region").st_blocks * 512 < size / 10


def test_a_full_disk_leaves_new_threads_without_a_lane_and_kills_nothing(root, here, start, build):
    with small_disk(here / "disk", "4m") as disk:
        server = start(build.crew())
        with open(disk / "region", "wb") as region:
            region.truncate(server("size"))
        server.do(f"attach_region {disk}/region", "together 2 10")
        fill(disk / "filler")
        server.do("together 2 10")
        assert toil_in(load(disk / "region")) == (40, [])
        server.do("together 6 10", "children 1 work 1")
        assert "crowded" in loss_kinds(load(disk / "region"))
        assert server.finish() == (0, "")


def test_a_static_program_in_a_sandbox_with_no_files(daemon, build):
    bwrap = ["bwrap", "--unshare-all", "--ro-bind", build.crew("-static"), "/server"]
    shmprof("run", "--fd", "--", *bwrap, "/server", "together 4 100000", env=daemon.env)
    assert toil_in(daemon.snapshot()) == (400_000, [])


@pytest.mark.parametrize("backing", ["memfd", "file"])
def test_the_documented_system_calls_are_enough_for_lanes(start_daemon, start, build, backing):
    daemon = start_daemon(backing=backing)
    rows = ["Any attach", "Attach by path", "Attach beside threads", "Any fork", "Detach"]
    rows += ["Fork while attached", "With lanes"]
    calls = {
        *OWN_CALLS,
        *OWN_FORK_CALLS,
        *LIBC_THREAD_CALLS,
        *(call for row in rows for call in documented_calls(row)),
    }
    server = start(build.crew()).do("together 2 10", f"allow_only {call_numbers(*calls)}")
    server.do(f"attach {daemon.socket}", "together 4 10", "children 1 together 6 10", "detach")
    assert toil_in(daemon.snapshot()) == (120, [])


def test_an_attach_without_vmsplice_says_that_it_copied(daemon, start, build):
    server = start(build.crew()).do("together 20 1000", f"deny {call_numbers('vmsplice')}")
    server.do(f"attach {daemon.socket}")
    assert toil_in(daemon.snapshot()) == (20_000, ["copied"])


def test_lanes_count_against_the_memory_limit_as_they_are_touched(start_daemon, start, build):
    config = 'checkpoint_every = "0.1 s"\n[limits]\nmemory_per_user = "8 MiB"'
    daemon, program = start_daemon(config=config), build.crew("-DWIDE=20000")
    servers = [start(program, env=daemon.env) for _ in range(2)]
    assert [server("status") for server in servers] == [0, 0]  # each reserves 21 MB
    servers[0].do("sweeping 60")
    wait_until(lambda: run(program, "status", env=daemon.env, status=None).returncode)
    assert "memory_per_user" in daemon.ps().losses[0].detail


def test_a_request_for_absurd_lanes_is_refused(daemon):
    with RawClient(daemon.socket) as client:
        client.send("attach", name=b"x", labels=b"", size=PAGE, lanes=1 << 60, modules=b"")
        with pytest.raises(RefusedError, match="region_size"):
            client.receive()


def summed(reader, offset, rows, used):
    series = Series(Source(0, "any", ()), Manifest.parse(manifest(rows * WORDS)).layout, {}, 0.0)
    Unread(lanes={"counters": [reader.lanes(offset, rows * WORDS, used)]}).add_to(series)
    return series


@given(
    st.sets(st.tuples(st.sampled_from([0, 1, 2, 100, 255]), st.integers(0, LANES)), max_size=12),
    st.integers(0, LANES),
    st.booleans(),
)
def test_the_lanes_in_use_are_added_up_as_they_fill_and_no_hole_is_touched(pages, used, is_mapped):
    size, mappings = (1 + 256 * ROW_PAGES) * PAGE, Mappings() if is_mapped else None
    expected = np.zeros((256, WORDS), np.uint64)
    with create_memfd("lanes", size) as memory:
        for row, lane in pages:
            words = np.arange(WORDS, dtype=np.uint64) * np.uint64(lane + 1)
            os.pwrite(memory.fileno(), words.tobytes(), (1 + row * ROW_PAGES + lane) * PAGE)
            expected[row] += words * np.uint64(lane < used)
            blocks = os.fstat(memory.fileno()).st_blocks
            series = summed(RegionReader(memory.fileno(), size, mappings), PAGE, 256, used)
            assert os.fstat(memory.fileno()).st_blocks == blocks
            assert np.array_equal(series.segments["counters"], expected.ravel())
            assert series.peak_sum["counters"] == expected.max()


LIES = {
    "too many": (PAGE, LANES + 1, 0, 1),
    "misaligned": (8, 1, 0, 1),
    "past the end": (2 * PAGE, 1, 0, 1),
    "overwritten": (PAGE, 2, 1 << 63, 1),
    "claimed twice": (PAGE, 1, 0, 2),
}


@pytest.mark.parametrize("lie", LIES)
def test_a_lie_about_lanes(lie):
    (offset, used, word, times), size = LIES[lie], (1 + ROW_PAGES) * PAGE
    with create_memfd("lanes", size) as memory:
        for lane in range(2):
            os.pwrite(memory.fileno(), word.to_bytes(8, "little"), (1 + lane) * PAGE)
        reader = RegionReader(memory.fileno(), size)
        with pytest.raises(MalformedError):
            for _ in range(times):
                summed(reader, offset, 1, used)
