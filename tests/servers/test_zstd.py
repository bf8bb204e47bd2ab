"""zstd from Debian's source, built unchanged with --threads, against an atomic stock build."""

import random
import re
from pathlib import Path

import pytest

from tests.support.commands import run
from tests.support.compilers import CLANG, GCC_ATOMIC, GCC_MODES, STOCK_FLAGS
from tests.support.debian import source_of
from tests.support.gcc import MAIN_GCC, Gcc, export_gcda, take_gcda
from tests.support.lanes import increments_in
from tests.support.stock import counters_in, export_profdata

pytestmark = pytest.mark.wide
GCC = Gcc(MAIN_GCC)

# How often a thread waits, and which one's buffers a job gets, depend on the schedule. On one core
# and at one real-time priority, a thread runs until it blocks, so runs have the same schedule.
# A page that has to come from the disk can still change it, so each side has several runs.
IN_TURN = ["taskset", "-c", "0", "chrt", "--fifo", "1", "setarch", "-R"]
RUNS = 4
# Its threads for reading and writing wait for the disk, which no priority puts in order.
JOB = ["-T4", "--no-asyncio", "-B1M", "-3", "-q", "-f", "input", "-o", "output"]
# These do the work on the data, which is the same under any schedule.
ON_THE_DATA = re.compile(r"zstd_double_fast|huf_compress|fse_compress|hist\.|compress_sequences")


def make_zstd(compiler):
    """To the same path each time, with the same objects' names."""
    source = Path("zstd") if Path("zstd").exists() else source_of("libzstd/bookworm", "zstd")
    without = ["HAVE_ZLIB=0", "HAVE_LZMA=0", "HAVE_LZ4=0", "ZSTD_LEGACY_SUPPORT=0"]
    flags = ["CFLAGS=-O1 -frandom-seed=zstd -fdata-sections", "BUILD_DIR=objects"]
    run("make", "-B", "-j2", "-C", source / "programs", "zstd", f"CC={compiler}", *without, *flags)
    return (source / "programs" / "zstd").absolute()


def llvm_counts(daemon=None):
    if daemon:
        return counters_in(export_profdata("ours", "--strict", env=daemon.env))
    return counters_in("default.profraw")


def gcc_counts(daemon=None):
    return GCC.contents(export_gcda("--strict", env=daemon.env)[0] if daemon else take_gcda("zstd"))


def on_the_data(counts):
    return {name: one for name, one in counts.items() if ON_THE_DATA.search(str(name))}


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("compiler", "flags", "counts"),
    [
        (CLANG, STOCK_FLAGS["--coverage"], llvm_counts),
        (GCC.cc, GCC_MODES["--coverage"], gcc_counts),
    ],
    ids=["clang", "gcc"],
)
def test_every_counter_equals_an_atomic_builds(root, daemon, start, build, compiler, flags, counts):
    chance = random.Random(1)
    words = [chance.randbytes(chance.randint(1, 6)).hex() for _ in range(5000)]
    Path("input").write_text(" ".join(chance.choices(words, k=1_500_000)))
    linger = build("linger.so", "linger.c", "-shared", "-fPIC", mode=None, stock=True)

    def stock(schedule):
        Path("output").touch()
        run(*schedule, zstd, *JOB)
        return counts()

    def ours(schedule):
        daemon.forget()
        process = start(*schedule, "env", f"LD_PRELOAD={linger}", zstd, *JOB, env=daemon.env)
        assert (process.answer(), Path("output").read_bytes() == compressed) == (0, True)
        while_running = counts(daemon)
        process.kill()
        daemon.wait_for_folds()
        is_kept = counts(daemon) == while_running
        assert is_kept
        return while_running

    zstd = make_zstd(" ".join([compiler, *flags, *GCC_ATOMIC]))
    in_turn, freely = [stock(IN_TURN) for _ in range(RUNS)], on_the_data(stock([]))
    compressed = Path("output").read_bytes()

    zstd = make_zstd(f"shmprof cc --coverage --threads {compiler}")
    assert increments_in(zstd)[0] > 10_000
    assert on_the_data(ours([])) == freely != {}
    assert any(ours(IN_TURN) in in_turn for _ in range(RUNS))
