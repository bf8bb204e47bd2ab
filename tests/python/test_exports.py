"""Exports of Python files that have changed, moved or gone, or that ran with other options."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import coverage
import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shmprof.formats.export import to_coveragepy, to_lines, to_prometheus
from shmprof.formats.functions import list_functions
from shmprof.profile.snapshot_file import load
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.manifest import Manifest
from tests.support.commands import error_of, run, shmprof
from tests.support.python import OWN_VERSION, assert_as_marked, interpreter, lines_of, write
from tests.support.stock import export_lcov

FIRST = "import sys\nif sys.argv[1:]:\n    a = 1\n"
SECOND = "import sys\nb = 2\nif not b:\n    a = 1\n"


@pytest.fixture
def measure(daemon):
    def measure(*flags, python=sys.executable, arguments=("src/main.py",)):
        shmprof("run", "--python", *flags, "--", python, *arguments, env=daemon.env)

    return measure


def exported_lines(daemon, *flags):
    shmprof("export", "--format", "coveragepy", "-o", "data", *flags, env=daemon.env)
    data = coverage.CoverageData("data")
    data.read()
    return {Path(path).name: sorted(data.lines(path)) for path in data.measured_files()}


def test_an_edited_file_is_a_new_build_and_is_never_merged_with_the_old(daemon, measure):
    write("src/main.py", FIRST)
    measure("--label", "release=1", arguments=["src/main.py", "x"])
    write("src/main.py", SECOND)
    measure("--label", "release=2")
    files, said = export_lcov(env=daemon.env)
    assert (files["main.py"]["DA"], "other versions" in said) == ({1: 1, 2: 1, 3: 1, 4: 0}, True)
    assert exported_lines(daemon) == {"main.py": [1, 2, 3]}

    files, said = export_lcov("--label", "release=1", env=daemon.env)
    assert (files["main.py"]["DA"], "have changed" in said) == ({1: 1, 2: 1, 3: 1}, True)
    write("src/main.py", FIRST)
    assert export_lcov(env=daemon.env)[0]["main.py"]["DA"] == {1: 1, 2: 1, 3: 1}
    assert export_lcov("--strict", "--label", "release=1", env=daemon.env)[1] == ""


def test_moved_sources_are_found_through_the_path_map(daemon, measure, here):
    write("src/main.py", '"""Text."""\nprint(\n    1)\n')
    write("src/unused.py", "a = 1\n")
    write("src/tests/skipped.py", "a = 1\n")
    measure("--source", "src")
    shutil.move("src", "moved")
    files, said = export_lcov(env=daemon.env)
    assert (files["main.py"]["DA"], "--path-map" in said) == ({1: 1, 2: 1, 3: 1}, True)

    flags = ["--strict", "--path-map", f"{here}/src=moved", "--exclude", "tests"]
    files, _ = export_lcov(*flags, env=daemon.env)
    assert {name: file["DA"] for name, file in files.items()} == {
        "main.py": {2: 1},
        "unused.py": {1: 0},
    }
    assert exported_lines(daemon, *flags) == {"main.py": [1, 2, 3], "unused.py": []}
    for kind in ("lcov", "coveragepy"):
        command = ["export", "--format", kind, "-o", "-", "--include", "nothing"]
        assert "filters leave none" in error_of(*command, env=daemon.env)


def test_runs_with_other_options_merge_to_what_they_all_recorded(daemon, measure):
    write("src/main.py", FIRST)
    measure("--counts", "--branch")
    measure("--counts", "--branch")
    files, remarks = lines_of(daemon.snapshot())
    assert (files["main.py"].lines, files["main.py"].is_counted) == ({1: 2, 2: 2, 3: 0}, True)
    assert (files["main.py"].branches, remarks.notes) == ({(2, 0, 0): 0, (2, 0, 1): 2}, [])
    measure(arguments=["src/main.py", "x"])
    files, remarks = lines_of(daemon.snapshot())
    assert (files["main.py"].lines, files["main.py"].is_counted) == ({1: 1, 2: 1, 3: 1}, False)
    assert (files["main.py"].branches, "only some processes" in remarks.notes[0]) == ({}, True)


def test_coverage_pys_configuration_excludes_lines(daemon, measure):
    write("src/main.py", FIRST)
    measure()
    write(".coveragerc", "[report]\nexclude_also = argv")
    assert export_lcov(env=daemon.env)[0]["main.py"]["DA"] == {1: 1}
    write(".coveragerc", "[report]\nexclude_also = (")
    assert "configuration" in error_of("export", "--format", "lcov", "-o", "-", env=daemon.env)


def test_odd_files_keep_their_lines_and_their_names_stay_text(daemon, measure):
    Path("src").mkdir()
    Path("src/main.py").write_bytes(b"# coding: latin-1\r\na = '\xe9'\r\nif not a:\r\n\tb = 1")
    names = ["new\nline.py", "\udcff.py"]
    for name in names:
        write(f"src/{name}", "a = 1")
    write("src/broken.py", "def (")
    measure("--source", "src")
    files, said = export_lcov(env=daemon.env)
    assert files["main.py"]["DA"] == {2: 1, 3: 1, 4: 0}
    assert set(files) == {"main.py", "new\\nline.py", "\udcff.py", "broken.py"}
    assert ("cannot parse" in said, "broken.py" in said) == (True, True)
    assert set(exported_lines(daemon)) == {"main.py", "new\nline.py", "broken.py"}


@pytest.mark.wide
def test_newer_syntax_is_reported_from_its_bytecode_and_versions_merge(daemon, measure):
    program = """
        import sys, shared
        type Alias = int  # ran
        def first[T: int](items: list[T]) -> T:
            return items[0]  # ran
        class Box[T]:
            def never(self): ...
        first([1]), first.__type_params__[0].__bound__, first.__annotations__
    """
    write("src/main.py", program)
    shared = """
        import sys
        if sys.version_info < (3, 14):
            old = True  # ran
        else:
            old = False  # ran
    """
    write("src/shared.py", shared)
    for version in ("3.12", "3.14"):
        measure("--counts", python=interpreter(version))
    files, remarks = lines_of(daemon.snapshot())
    assert files["main.py"].functions[4, "first"] == 2
    assert {name for _, name in files["main.py"].functions} <= {"first", "Box.never"}
    assert [files["shared.py"].lines[line] for line in (2, 3, 5)] == [2, 1, 1]
    if OWN_VERSION == "3.11":
        assert "Python 3.11 cannot parse" in remarks.gaps[0]
    else:
        assert_as_marked(daemon.snapshot(), "src/main.py")


@pytest.fixture(scope="module")
def recorded(shared_directory):
    program = """
        from shmprof.client import Histogram
        def work(a):
            if a:
                Histogram("sizes", {"a": "b"}).observe(a)
        work(1)
    """
    path, output = (
        write(shared_directory / "recorded/main.py", program),
        shared_directory / "recorded/out",
    )
    run("shmprof", "run", "--python", "--branch", "-o", output, "--", sys.executable, path)
    return load(output)


ANYTHING = st.recursive(
    st.none() | st.integers(0, 2**40) | st.binary(max_size=24) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=4),
)
PLAUSIBLE = st.lists(st.tuples(st.text(max_size=3), *[st.integers(0, 2**62)] * 3), max_size=2)


@settings(max_examples=80)
@given(data=st.data())
def test_a_damaged_body_is_named_and_crashes_no_reader(recorded, data):
    build = data.draw(st.sampled_from(sorted(recorded.manifests)))
    manifest = recorded.manifests[build]
    body = msgpack.unpackb(manifest.body())
    key = data.draw(st.sampled_from(sorted(body)))
    body[key] = data.draw(PLAUSIBLE | ANYTHING if key == "functions" else ANYTHING)
    damaged = Manifest(manifest.layout, msgpack.packb(body), 0)
    snapshot = replace(recorded, manifests={**recorded.manifests, build: damaged})
    listed = list_functions(snapshot)
    gaps = []
    for export in (to_lines, to_coveragepy, to_prometheus):
        try:
            gaps += export(snapshot)[1].gaps
        except ShmprofError as error:
            gaps.append(str(error))
    assert gaps or not any(one.kind.startswith("unreadable") for one in listed)


def test_a_function_with_only_a_docstring_is_none_as_for_coverage_py(daemon, measure):
    text = 'def bare():\n    "Text."\n@id\ndef wrapped():\n    "Text."\ndef short(): return 1\n'
    write("src/main.py", text + 'def outer():\n    def inner():\n        "Text."\nbare()\n')
    measure()
    assert export_lcov(env=daemon.env)[0]["main.py"]["FNDA"] == {"short": 0, "outer": 0}
