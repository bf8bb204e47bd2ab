"""Readings of a running program, whose counters need not make a flow."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shmprof.formats.export import to_gcda
from shmprof.languages.gcov.flow import Findings
from shmprof.languages.gcov.gcda import decode_gcda, encode_gcda
from shmprof.languages.gcov.kinds import ARCS
from shmprof.languages.gcov.notes import NotesFinder
from shmprof.mapping.finder import Finder
from tests.support.commands import PROGRAMS, run
from tests.support.gcc import MAIN_GCC, Gcc, export_in_place, take_gcda

NEVER = 1 + next(
    at
    for at, line in enumerate((PROGRAMS / "busy.c").read_text().splitlines())
    if "/* never" in line
)


def use_profile(gcc, *flags):
    """The calls that GCC promotes. It must have nothing else to say."""
    flags = ["-O2", "-Werror", "-fprofile-use", "-fopt-info-all=said", *flags]
    assert run(gcc.cc, *flags, "-c", PROGRAMS / "busy.c", "-o", "busy.o").stderr == ""
    said = Path("said").read_text()
    Path("said").unlink()
    return re.findall(
        r"(busy.c:\d+):\d+: optimized: Indirect call -> direct call \S+ => (\w+)", said
    )


def counts_from_gcov(gcc, gcda):
    """Lines that came out below zero wrap, and branches get a sign."""
    (file,) = gcc.report(gcda).values()
    return file, [*file["DA"].values(), *file["BRDA"].values(), *file["FNDA"].values()]


@pytest.fixture
def start_busy(daemon, start):
    def start_busy(gcc, mode):
        cc = gcc.compiler(mode)
        cc("busy.c", "-O2", "-c", "-o", "busy.o")
        cc("busy.o", "-o", "busy")
        start("./busy", env=daemon.env).answer()

    return start_busy


@pytest.mark.wide
def test_fprofile_use_takes_live_exports_and_promotes_as_from_a_stock_run(gcc, daemon, start_busy):
    Path("stop.c").write_text(
        "#include <stdlib.h>\nint __wrap_puts(const char *text) { (void)text; exit(0); }"
    )
    cc = gcc.compiler("-fprofile-generate", stock=True)
    cc("busy.c", "-O2", "-c", "-o", "busy.o")
    run(gcc.cc, "busy.o", "stop.c", "-Wl,--wrap=puts", "-lgcov", "-o", "stock")
    run("./stock")
    expected = use_profile(gcc)
    assert expected[0][1] == "mostly"
    take_gcda()

    start_busy(gcc, "--pgo")
    export_in_place("--strict", env=daemon.env)
    assert use_profile(gcc) == expected
    for _ in range(30):
        ((path, data),) = to_gcda(daemon.snapshot())[0].items()
        Path(path).write_bytes(data)
        assert use_profile(gcc) == expected


def test_a_torn_reading_is_repaired_and_says_so(gcc, daemon, start_busy):
    """The loop's counters are read at two moments, as when the daemon is held up in between."""
    start_busy(gcc, "--coverage")
    earlier = daemon.snapshot()
    later = daemon.snapshot()
    (first,), (second,) = (snapshot.series for snapshot in (earlier, later))
    growing = np.flatnonzero(first.segments["arcs"] != second.segments["arcs"])
    repairs = 0
    for cut in growing:
        arcs = np.concatenate([second.segments["arcs"][:cut], first.segments["arcs"][cut:]])
        for words in (arcs, first.segments["arcs"] + second.segments["arcs"] - arcs):
            torn = replace(later, series=(replace(second, segments={"arcs": words}),))
            files, remarks = to_gcda(torn)
            Path("busy.gcda").write_bytes(*files.values())
            file, counts = counts_from_gcov(gcc, "busy.gcda")
            assert 0 <= min(counts) <= max(counts) < 2**50
            assert (file["DA"][NEVER], file["FNDA"]["main"] > 0) == (0, True)
            repairs += any("mostly" in note and "repaired" in note for note in remarks.notes)
    assert repairs


@pytest.fixture(scope="module")
def stock_object(shared_directory):
    directory = shared_directory / "flow"
    directory.mkdir()
    cc = Gcc(MAIN_GCC).compiler("--pgo", stock=True)
    cc("sample.c", "-O2", "-c", "-o", directory / "sample.o")
    cc(directory / "sample.o", "sample_library.c", "-o", directory / "sample")
    run(directory / "sample")
    gcda = directory / "sample.gcda"
    one = decode_gcda(gcda.read_bytes(), str(gcda))
    return one, NotesFinder(Finder(), {}).find(one)


def repaired(one, notes):
    findings = Findings()
    return findings.repaired(one, notes), findings.repaired_names


def test_a_flow_that_holds_is_left_alone(stock_object):
    one, notes = stock_object
    assert repaired(one, notes) == (one, [])


@pytest.mark.wide
@given(st.data())
@settings(max_examples=40)
def test_whatever_the_counters_the_compiler_takes_the_repaired_flow(stock_object, data):
    one, notes = stock_object
    size = len(one.counters[ARCS])
    count = st.one_of(st.integers(0, 3), st.integers(0, 10**12))
    arcs = np.array(data.draw(st.lists(count, min_size=size, max_size=size)), np.uint64)
    mended, _ = repaired(replace(one, counters=one.counters | {ARCS: arcs}), notes)
    assert repaired(mended, notes)[1] == []
    assert mended.counters[ARCS].any() == arcs.any() or arcs.max() < 4
    Path(one.path).write_bytes(encode_gcda(mended))
    flags = ["-O2", "-fbranch-probabilities", "-ftest-coverage", "-fprofile-note=unused"]
    output = Path(one.path).with_suffix(".o")
    run(Gcc(MAIN_GCC).cc, *flags, "-c", PROGRAMS / "sample.c", "-o", output)
