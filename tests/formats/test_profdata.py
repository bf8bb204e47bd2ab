"""Our .profdata against llvm-profdata's."""

from dataclasses import replace

import pytest

from shmprof.formats.export import to_profdata
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.fields import Fields, pack
from shmprof.protocol.manifest import Manifest
from shmprof.toolchain.flags import INCLUDE
from tests.support.commands import PROGRAMS, error_of, run, shmprof
from tests.support.compilers import CLANG, LLVM_PROFDATA
from tests.support.stock import (
    counters_in,
    export_profdata,
    optimised,
    run_stock,
    stock_calls,
    summaries_of,
)


@pytest.mark.parametrize("mode", ["--coverage", "--pgo"])
@pytest.mark.breadth
def test_the_export_equals_the_stock_merge(start_daemon, build, version, backing, mode):
    daemon, tool = start_daemon(backing=backing), f"llvm-profdata-{version}"
    options = {"mode": mode, "compiler": f"clang-{version}"}
    for argument in (100, 7, 3000):
        output, profiles = run_stock(
            build.sample("-O2", stock=True, **options), argument, directory="."
        )
        assert run(build.sample("-O2", **options), argument, env=daemon.env).stdout == output
    run(tool, "merge", *profiles, "-o", "stock.profdata")
    export_profdata("ours.profdata", "--strict", env=daemon.env)
    assert counters_in("ours.profdata", tool=tool) == counters_in("stock.profdata", tool=tool)
    assert summaries_of("ours.profdata") == summaries_of("stock.profdata")


@pytest.mark.parametrize("mode", ["--coverage", "--pgo"])
def test_the_compiler_optimises_from_it_as_from_the_stock_profile(daemon, build, version, mode):
    clang = f"clang-{version}"
    options = {"mode": mode, "compiler": clang}
    _, profiles = run_stock(build.sample("-O2", stock=True, **options), directory=".")
    run(f"llvm-profdata-{version}", "merge", *profiles, "-o", "stock.profdata")
    run(build.sample("-O2", **options), env=daemon.env)
    export_profdata("ours.profdata", env=daemon.env)
    ours = optimised(clang, "ours.profdata", PROGRAMS / "sample.c")
    assert "function_entry_count" in ours
    assert ours == optimised(clang, "stock.profdata", PROGRAMS / "sample.c")


@pytest.mark.parametrize("mode", ["--coverage", "--pgo"])
def test_the_compiler_takes_a_live_profile_with_no_warning(daemon, start, build, version, mode):
    clang = f"clang-{version}"
    start(build.driver("-O2", mode=mode, compiler=clang), env=daemon.env).do("hot 5000")
    export_profdata("live.profdata", env=daemon.env)
    text = optimised(clang, "live.profdata", PROGRAMS / "driver.c", f"-I{INCLUDE}")
    assert '"function_entry_count", i64 5000' in text


def test_it_needs_no_binary(build, here):
    shmprof("cc", "--coverage", CLANG, PROGRAMS / "sample.c", PROGRAMS / "sample_library.c")
    shmprof("run", "--", "./a.out", 9)
    (here / "a.out").unlink()
    assert stock_calls(export_profdata("out"))["collatz_steps"] == 9


def test_many_functions_fill_the_hash_table_as_the_stock_tool_reads_it(daemon, build, here):
    functions = "".join(
        f"int f{'x' * (n % 9)}{n}(int v) {{ return v % 3 ? v : {n}; }}\n" for n in range(3000)
    )
    calls = "".join(
        f"for (int i = 0; i < {n % 17}; i++) f{'x' * (n % 9)}{n}(i);\n" for n in range(3000)
    )
    (here / "many.c").write_text(f"{functions}int main(void) {{ {calls} }}")
    _, profiles = run_stock(build("many", here / "many.c", stock=True), directory=".")
    run(build("many", here / "many.c"), env=daemon.env)
    export_profdata("ours", env=daemon.env)
    assert counters_in("ours") == counters_in(*profiles)
    # Unlike a merge, which walks the table, this looks every function up.
    run(CLANG, "-fprofile-use=ours", "-Werror", "-Wprofile-instr-missing", "-c", "many.c")


def test_builds_with_common_functions_merge_as_in_the_stock_tool(daemon, build):
    for flags in (["-O0"], ["-O2", "-Dtwice=doubled"]):
        _, profiles = run_stock(build.sample(*flags, stock=True), directory=".")
        run(build.sample(*flags), env=daemon.env)
    assert len(daemon.snapshot().manifests) == 2
    assert counters_in(export_profdata("ours", env=daemon.env)) == counters_in(*profiles)


def test_coverage_and_pgo_counters_are_refused_with_the_selectors_that_part_them(daemon, build):
    run(build.sample(), env=daemon.env | {"SHMPROF_NAME": "covered"})
    run(build.sample(mode="--pgo"), env=daemon.env | {"SHMPROF_NAME": "tuned"})
    error = error_of("export", "--format", "profdata", "-o", "out", env=daemon.env)
    assert "--name covered for front-end" in error
    assert "--name tuned for IR" in error
    export_profdata("out", "--name", "tuned", env=daemon.env)
    assert "IR" in run(LLVM_PROFDATA, "show", "out").stdout


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"raw_version": 99}, "raw profile version 99"),
        ({"raw_version": 10 | 1 << 62}, "variant 0x4000000000000000"),
        ({"raw_version": 10 | 1 << 60}, "not those of its kind"),
        ({"counters_delta": 8}, "outside its module"),
        ({"records": b"x"}, "cut short"),
        ({"names": b""}, "no name"),
        ({"names": b"\xff\xff\xff\xff\x7f\x00"}, "bytes of names"),
    ],
    ids=str,
)
@pytest.mark.breadth
def test_a_body_that_cannot_be_read_is_refused_by_its_fault(daemon, build, changes, words):
    run(build.sample(), env=daemon.env)
    snapshot = daemon.snapshot()
    (manifest,) = snapshot.manifests.values()
    body = pack(Fields.unpack(manifest.body()).values | changes)
    with pytest.raises(ShmprofError, match=words):
        changed = Manifest.parse(pack(Fields.unpack(manifest.data).values | {"body": body}))
        to_profdata(replace(snapshot, manifests={manifest.layout.build: changed}))
