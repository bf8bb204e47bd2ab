"""Every kind of LLVM counter, from a region and from a stock file, against llvm-profdata."""

import re
import signal
from pathlib import Path

import pytest

from tests.support.commands import error_of, run, shmprof
from tests.support.compilers import LLVM_COV, LLVM_PROFDATA, MAIN_VERSION, OTHER_VERSIONS
from tests.support.stock import (
    contents_of,
    counters_in,
    export_profdata,
    run_stock,
    summaries_of,
    traces_in,
)

PGO = "-fprofile-generate"
COVERAGE = "-fprofile-instr-generate -fcoverage-mapping"
NO_VALUES = "-mllvm -disable-vp"
TEMPORAL = "-mllvm -pgo-temporal-instrumentation"
BLOCKS = "-mllvm -pgo-block-coverage"

# The flags, and the first of the tested versions that has them.
KINDS = {
    "values": (PGO, 14),
    "front-end values": (f"{COVERAGE} -mllvm -enable-value-profiling", 14),
    "vtables": (f"{PGO} -mllvm -enable-vtable-value-profiling", 19),
    "context-sensitive": ("-fcs-profile-generate", 14),
    "entry first": (f"{PGO} -mllvm -pgo-instrument-entry", 14),
    "entry-only": (f"{PGO} -mllvm -pgo-function-entry-coverage", 14),
    "blocks": (f"{PGO} {BLOCKS} {NO_VALUES}", 19),
    "single-byte": (f"{COVERAGE} -mllvm -enable-single-byte-coverage", 19),
    "mcdc": (f"{COVERAGE} -fcoverage-mcdc", 19),
    "temporal": (f"{PGO} {TEMPORAL}", 19),
    "temporal blocks": (f"{PGO} {TEMPORAL} {BLOCKS} {NO_VALUES}", 19),
    "binary correlation": (f"{PGO} {NO_VALUES} -mllvm -profile-correlate=binary", 19),
    "debug-info correlation": (f"{PGO} {NO_VALUES} -g -mllvm -profile-correlate=debug-info", 14),
}
CASES = [
    pytest.param(kind, version, marks=[] if version == MAIN_VERSION else pytest.mark.wide)
    for kind, (_, since) in KINDS.items()
    for version in (MAIN_VERSION, *OTHER_VERSIONS)
    if version >= since and (kind, version) != ("binary correlation", 23)  # it has its own test
]


@pytest.fixture
def program(build):
    def program(kind, version=MAIN_VERSION, more="", **options):
        flags = KINDS[kind][0]
        if version < 18:
            flags = flags.replace("-profile-correlate=debug-info", "-debug-info-correlate")
        arguments = ["kinds.cpp", "-O1", "-Wl,--build-id", *f"{flags} {more}".split()]
        return build("kinds", *arguments, mode=None, compiler=f"clang++-{version}", **options)

    return program


def stock_merge(kind, binary, profiles, tool=LLVM_PROFDATA, output="stock.profdata"):
    options = {"binary correlation": "--binary-file", "debug-info correlation": "--debug-info"}
    correlation = [f"{options[kind]}={binary}"] if kind in options else []
    run(tool, "merge", *correlation, *profiles, "-o", output)
    return output


@pytest.mark.parametrize(("kind", "version"), CASES)
@pytest.mark.breadth
def test_each_kind_equals_the_stock_result_however_it_is_collected(daemon, program, kind, version):
    tool, stock = f"llvm-profdata-{version}", program(kind, version, stock=True)
    _, profiles = run_stock(stock, directory=".")
    expected = contents_of(stock_merge(kind, stock, profiles, tool), tool)
    ways = {
        "startup": daemon.env,
        "late": {"ATTACH_TO": daemon.socket},
        "threaded": {"ATTACH_TO": daemon.socket, "BESIDE_THREAD": 1},
    }
    for name, way in ways.items():
        env = way | {"SHMPROF_NAME": name, "KILLED": 1}
        run(program(kind, version), env=env, status=-signal.SIGKILL)
        export_profdata(name, "--strict", "--name", name, env=daemon.env)
        assert contents_of(name, tool) == expected, name
        assert summaries_of(name) == summaries_of("stock.profdata"), name

    export_profdata("read", "--strict", *(["--binary", stock] * ("correl" in kind)), *profiles)
    assert contents_of("read", tool) == expected

    _, unattached = run_stock(program(kind, version), directory="unattached")
    stock_merge(kind, program(kind, version), unattached, tool, "written")
    assert contents_of("written", tool) == expected


@pytest.mark.wide
@pytest.mark.parametrize("version", [23])
def test_binary_correlation_equals_the_same_build_without_it(daemon, program, version):
    """No llvm-profdata that we can install reads the records in this version's binaries."""
    tool = f"llvm-profdata-{version}"
    _, profiles = run_stock(program("values", version, NO_VALUES, stock=True), directory=".")
    run(program("binary correlation", version), env=daemon.env)
    ours = export_profdata("ours", "--strict", env=daemon.env)
    expected = counters_in(*profiles, tool=tool)
    assert counters_in(ours, tool=tool) == expected


@pytest.mark.parametrize("kind", ["values", "vtables", "context-sensitive", "mcdc", "temporal"])
@pytest.mark.breadth
def test_several_runs_merge_as_in_the_stock_tool(daemon, program, kind):
    for rounds in (1, 2, 700):
        _, profiles = run_stock(program(kind, stock=True), rounds, directory=".")
        run(program(kind), rounds, env=daemon.env)

    def contents(file):
        """The stock tool cannot tell unknown targets apart, and pairs them up in any order."""

        def joined(found):
            return f"unknown:{sum(map(int, re.findall('[0-9]+', found[0])))}"

        unknown = r"(?:\*\* External Symbol \*\*:\d+\n?)+"
        return [re.sub(unknown, joined, record) for record in contents_of(file)]

    expected = contents(stock_merge(kind, None, profiles))
    assert contents(export_profdata("ours", env=daemon.env)) == expected
    assert contents(export_profdata("read", "stock")) == expected


@pytest.mark.parametrize("kind", ["single-byte", "blocks"])
def test_single_bytes_merge_as_in_the_stock_runtime(daemon, program, kind):
    for rounds in (0, 1, 3):
        run(program(kind, stock=True), rounds, env={"LLVM_PROFILE_FILE": "merged-%m"})
        run(program(kind), rounds, env=daemon.env)
    expected = contents_of(stock_merge(kind, None, Path().glob("merged-*")))
    assert contents_of(export_profdata("ours", env=daemon.env)) == expected


def stock_halves(program, kind):
    """The profiles of a stock run that writes its file half-way, and resets its counters."""
    env = {"LLVM_PROFILE_FILE": "stock-first", "NEXT_FILE": "stock-second"}
    run(program(kind, more=NO_VALUES, stock=True), env=env)
    assert contents_of("stock-first") != contents_of("stock-second")
    return ["stock-first", "stock-second"]


NOT_SUMS = ["entry-only", "blocks", "single-byte", "mcdc", "temporal blocks"]
ALONE_OR_NOT = pytest.mark.parametrize("env", [{}, {"BESIDE_THREAD": 1}], ids=["alone", "threaded"])


@ALONE_OR_NOT
@pytest.mark.parametrize("kind", [*NOT_SUMS, "temporal"])
@pytest.mark.breadth
def test_a_forked_child_starts_as_after_a_stock_reset(daemon, start, program, kind, env):
    parent = start(program(kind, more=NO_VALUES), env=daemon.env | env | {"FORK": 1})
    _, child = parent.answer(), parent.answer()
    for pid, stock in zip((parent.pid, child), stock_halves(program, kind), strict=True):
        export_profdata("ours", "--strict", "--pid", pid, env=daemon.env)
        assert contents_of("ours") == contents_of(stock), stock


@ALONE_OR_NOT
@pytest.mark.parametrize("kind", NOT_SUMS)
@pytest.mark.breadth
def test_a_switch_starts_again_as_a_stock_reset_does(daemon, program, kind, env):
    names = {"SHMPROF_NAME": "first", "SWITCH_TO": "second"}
    run(program(kind, more=NO_VALUES), env=daemon.env | env | names)
    for name, stock in zip(names.values(), stock_halves(program, kind), strict=True):
        export_profdata("ours", "--strict", "--name", name, env=daemon.env)
        assert contents_of("ours") == contents_of(stock), stock


@ALONE_OR_NOT
def test_after_a_switch_a_trace_among_sums_has_the_functions_that_are_new(daemon, program, env):
    names = {"SHMPROF_NAME": "first", "SWITCH_TO": "second"}
    run(program("temporal", more=NO_VALUES), env=daemon.env | env | names)
    (first,), (second,) = map(traces_in, stock_halves(program, "temporal"))
    ours = [export_profdata(name, "--name", name, env=daemon.env) for name in names.values()]
    new = [name for name in second if name not in first]
    assert "second_half" in new
    assert [traces_in(file) for file in ours] == [[first], [new]]
    assert counters_in("second") == counters_in("stock-second")


@pytest.mark.parametrize(
    "version", [MAIN_VERSION, *(pytest.param(one, marks=pytest.mark.wide) for one in (19, 23))]
)
def test_llvm_cov_reports_the_same_conditions_as_from_the_stock_profile(daemon, program, version):
    for rounds in (1, 4):
        _, profiles = run_stock(program("mcdc", version, stock=True), rounds, directory=".")
        run(program("mcdc", version), rounds, env=daemon.env)
    stock_merge("mcdc", None, profiles, f"llvm-profdata-{version}")
    export_profdata("ours.profdata", env=daemon.env)
    show = [f"llvm-cov-{version}", "show", "--show-mcdc", program("mcdc", version)]
    ours, stock = (run(*show, f"-instr-profile={n}.profdata").stdout for n in ("ours", "stock"))
    assert ours == stock
    assert "MC/DC Coverage for Decision: 100.00%" in ours


@pytest.mark.parametrize("kind", ["single-byte", "mcdc"])
def test_lcov_equals_llvm_covs_own(daemon, program, kind):
    _, profiles = run_stock(program(kind, stock=True), directory=".")
    run(program(kind), env=daemon.env)
    profile = f"-instr-profile={stock_merge(kind, None, profiles)}"
    stock = run(LLVM_COV, "export", "-format=lcov", profile, program(kind)).stdout
    ours = shmprof("export", "--format", "lcov", "-o", "-", env=daemon.env).stdout
    assert {line for line in ours.splitlines() if line.startswith("DA:")} == {
        line for line in stock.splitlines() if line.startswith("DA:")
    }


def test_a_temporal_build_for_correlation_keeps_its_trace(daemon, program):
    kind, more = "debug-info correlation", f"{TEMPORAL} {BLOCKS}"
    stock = program(kind, more=more, stock=True)
    _, profiles = run_stock(stock, directory=".")
    run(program(kind, more=more), env=daemon.env)
    expected = contents_of(stock_merge(kind, stock, profiles))
    assert contents_of(export_profdata("ours", env=daemon.env)) == expected
    assert "both temporal and correlated" in error_of("show", *profiles)


def test_a_series_keeps_a_bounded_sample_of_traces(daemon, program):
    run("sh", "-c", f"for i in $(seq 130); do {program('temporal')} 1; done", env=daemon.env)
    export_profdata("ours", env=daemon.env)
    shown = run(LLVM_PROFDATA, "show", "--temporal-profile-traces", "ours").stdout
    assert "(samples=100 seen=130)" in shown


@pytest.mark.parametrize("kind", ["binary correlation", "debug-info correlation"])
def test_correlation_finds_the_unstripped_copy_of_a_stripped_binary(daemon, program, kind):
    sections = ["-R", "__llvm_covdata", "-R", "__llvm_covnames"]
    run("strip", *sections, program(kind), "-o", "stripped")
    run("./stripped", env=daemon.env)
    error = error_of("export", "--format", "profdata", "-o", "out", env=daemon.env)
    assert "Name its unstripped copy with --binary" in error
    assert "--binary" in shmprof("show", env=daemon.env).stdout
    assert "first_half" in shmprof("show", "--binary", program(kind), env=daemon.env).stdout


def test_correlation_without_a_build_id_is_refused(daemon, program):
    binary = program("binary correlation", more="-Wl,--build-id=none")
    assert "--build-id" in run(binary, env=daemon.env | {"SHMPROF_LOG": "stderr"}).stderr
    assert daemon.snapshot().series == ()


@pytest.mark.parametrize("other", ["context-sensitive", "entry first", "entry-only", "temporal"])
@pytest.mark.breadth
def test_different_kinds_are_refused_with_the_selectors_that_part_them(daemon, program, other):
    for kind in ("values", other):
        run(program(kind), env=daemon.env)
    error = error_of("export", "--format", "profdata", "-o", "out", env=daemon.env)
    builds = [series.layout.build[:12] for series in daemon.snapshot().series]
    assert other in error
    for build in builds:
        assert f"--build {build} for IR" in error
        export_profdata("out", "--build", build, env=daemon.env)


def test_sites_that_the_compiler_left_unallocated_are_named(daemon, program):
    run(program("values", more="-mllvm -vp-static-alloc=false"), env=daemon.env)
    said = shmprof("export", "--format", "profdata", "-o", "out", env=daemon.env).stderr
    assert "-vp-static-alloc=false" in said
    assert "measure" in run(LLVM_PROFDATA, "show", "--all-functions", "out").stdout


def test_correlation_with_value_sites_is_told_its_remedy(daemon, build):
    """LLVM passes such a site a record that is not loaded, so the stock program crashes too."""
    arguments = ["endless", "endless.c", "-mllvm", "-profile-correlate=binary"]
    for stock in (True, False):
        run(build(*arguments, mode="--pgo", stock=stock), env=daemon.env, status=-signal.SIGSEGV)
    said = shmprof("export", "--format", "profdata", "-o", "out", env=daemon.env).stderr
    assert "-mllvm -disable-vp" in said


def test_after_a_forget_a_running_process_shows_only_the_marks_that_are_new(daemon, start, build):
    driver = build.driver("-mllvm", "-enable-single-byte-coverage")
    process = start(driver, env=daemon.env).do("hot 1")
    assert [daemon.calls()[name] for name in ("handler", "setup")] == [1, 0]
    daemon.forget()
    process.do("hot 1", "cold 1")
    assert [daemon.calls()[name] for name in ("handler", "setup")] == [0, 1]
    assert [loss.kind for loss in daemon.snapshot().losses] == ["marked"]
    process.finish()
    daemon.forget()
    assert daemon.snapshot().losses == ()
