"""Our .gcda files against those of a build that shmprof had no part in."""

import itertools
import signal
from pathlib import Path

import pytest

from tests.support.commands import run, shmprof
from tests.support.debian import lua_sources
from tests.support.gcc import MAIN_GCC, OTHER_GCCS, Gcc, export_gcda, take_gcda
from tests.support.stock import export_lcov

MODES = pytest.mark.parametrize("mode", ["--coverage", "--pgo"])
LINKS = {
    "pie": ["-fPIE", "-pie"],
    "no-pie": ["-fno-pie", "-no-pie"],
    "static": ["-static"],
    "shared": ["-fPIC"],
    "gc": ["-ffunction-sections", "-Wl,--gc-sections"],
    "lto": ["-flto"],
    "shared-lto": ["-fPIC", "-flto", "-Wl,-z,defs"],
}
MOMENTS = ["at startup", "late", "late beside a thread"]
LINKERS = ["bfd", "gold", "lld", "mold"]


def on_all_versions(cases, is_for_others):
    """The main GCC runs every case. Those that start with another linker than bfd are wide."""
    others = [(major, case) for major in OTHER_GCCS for case in cases if is_for_others(*case)]
    others += [(MAIN_GCC, case) for case in cases if case[0] in LINKERS[1:]]
    return [(MAIN_GCC, *case) for case in cases if case[0] not in LINKERS[1:]] + [
        pytest.param(major, *case, marks=pytest.mark.wide) for major, case in others
    ]


# lld cannot load GCC's plugin for LTO.
CASES = on_all_versions(
    [(name, link) for name in LINKERS for link in LINKS if not (name == "lld" and "lto" in link)],
    lambda name, link: link == ("shared" if name == "lld" else "shared-lto"),
)


def assert_same(gcc, mode, ours, stock):
    assert stock
    if mode == "--coverage":
        assert ours == stock
    else:
        assert ours.keys() == stock.keys()
        for name, lines in gcc.contents(ours).items():
            assert lines == gcc.contents({name: stock[name]})[name]


def compare(gcc, daemon, mode, make, runs=((),), driver="gcc", env=None):
    """Build and run ./program, first as stock. The results must be equal after each run."""
    make(gcc.compiler(mode, stock=True, driver=driver))
    expected = []
    for arguments in runs:
        output = run("./program", *arguments).stdout
        files = {path.name: path.read_bytes() for path in Path().glob("*.gcda")}
        expected.append((output, files))
    take_gcda()
    make(gcc.compiler(mode, driver=driver))
    status = -signal.SIGKILL if "KILLED" in (env or {}) else 0
    for arguments, (output, files) in zip(runs, expected, strict=True):
        assert run("./program", *arguments, env=env or daemon.env, status=status).stdout == output
        assert take_gcda() == {}
        ours, said = export_gcda("--strict", env=daemon.env)
        assert "repaired" not in said
        assert_same(gcc, mode, ours, files)
    return ours


@pytest.mark.parametrize(("gcc", "linker", "link"), CASES, indirect=["gcc"])
@pytest.mark.breadth
def test_each_linker_and_kind_of_link(gcc, daemon, linker, link):
    flags = ["-O1", *gcc.linker(linker), *LINKS[link]]

    def make(cc):
        library = "./libsample.so" if link.startswith("shared") else "library.o"
        cc("sample_library.c", "-shared" if "shared" in link else "-c", *flags, "-o", library)
        cc("sample.c", library, *flags, "-o", "program")

    compare(gcc, daemon, "--pgo" if link in ("gc", "shared-lto") else "--coverage", make)


@pytest.mark.parametrize(
    ("gcc", "linker", "mode"),
    on_all_versions(
        list(zip(LINKERS, ["--pgo", "--coverage"] * 2, strict=True)), lambda name, _: name == "bfd"
    ),
    indirect=["gcc"],
)
def test_cpp_whose_inline_functions_are_in_several_objects(gcc, daemon, linker, mode):
    flags = ["-O0", "-fPIC", *gcc.linker(linker)]

    def make(cc):
        cc("shapes_library.cpp", "-c", *flags, "-o", "library.o")
        cc("library.o", "-shared", *flags, "-o", "libshapes.so")
        cc(
            "shapes.cpp",
            "library.o",
            "-Wl,--no-as-needed",
            "./libshapes.so",
            *flags,
            "-o",
            "program",
        )

    compare(gcc, daemon, mode, make, driver="g++")


@pytest.mark.parametrize(
    ("gcc", "kinds", "when"),
    on_all_versions(
        list(itertools.product(["arcs", "values", "atomic values"], MOMENTS)),
        lambda _, when: when == "late beside a thread",
    )
    + [
        pytest.param(major, kinds, when, marks=pytest.mark.wide)
        for major, kinds in [(14, "conditions"), (16, "conditions"), (16, "paths")]
        for when in MOMENTS
    ],
    indirect=["gcc"],
)
@pytest.mark.breadth
def test_every_kind_of_counter_over_three_killed_runs(gcc, daemon, kinds, when):
    mode, flags, number = {
        "arcs": ("--coverage", [], 0),
        "values": ("--pgo", ["-O2"], 7),
        "atomic values": ("-fprofile-generate", ["-O2", "-fprofile-update=atomic"], 5),
        "conditions": ("--coverage", ["-fcondition-coverage"], 8),
        "paths": ("--coverage", ["-fpath-coverage", "-fcondition-coverage"], 9),
    }[kinds]
    env = daemon.env if when == "at startup" else {"ATTACH_TO": daemon.socket}
    env = env | {"KILLED": 1} | ({"BESIDE_THREAD": 1} if "thread" in when else {})

    def make(cc):
        cc("gcc_kinds.c", *flags, "-lpthread", "-o", "program")

    ours = compare(gcc, daemon, mode, make, [[1], [3], [2]], env=env)
    tag = 0x01A10000 + (number << 17)
    assert tag.to_bytes(4, "little") in ours["program-gcc_kinds.gcda"]


@MODES
def test_children_that_exit_and_exec(gcc, daemon, mode):
    """A stock exec writes its file first and a stock child starts at zero, so both are exact."""
    runs = [["tests"], ["daemonise"], ["exec", "/bin/true"]]
    compare(gcc, daemon, mode, lambda cc: cc("forks.c", "-o", "program"), runs)


@MODES
def test_a_program_that_is_not_attached_writes_the_stock_files(gcc, mode):
    results = []
    for stock in (True, False):
        cc = gcc.compiler(mode, stock=stock)
        cc("plugin.c", "-shared", "-fPIC", "-o", "plugin.so")
        cc("driver.c", "-O2", "-w", "-lpthread", "-ldl", "-o", "program")
        steps = (
            "load 0 ./plugin.so,hot 9,cold 1,dump,reset,hot 3,children 2 hot 2,fork,cold 2,exit 0"
        )
        for _ in range(2):
            run("./program", steps)
        results.append(take_gcda())
    # The driver's calls to libshmprof are the same code in both, whether or not it is there.
    assert_same(gcc, mode, *results)


@MODES
@pytest.mark.wide
def test_lua(gcc, daemon, here, mode):
    flags, files = lua_sources(here)
    # Otherwise seeds and a cache depend on addresses, and no two runs do the same work.
    flags += ["-Dluai_makeseed(L)=0", "-Dl_randomizePivot()=0", "-DSTRCACHE_N=1", "-DSTRCACHE_M=1"]
    script = "local t = {} for i = 1, %d do t[i] = tostring(i * 7 %% 1000) end table.sort(t)"
    script += " print(#table.concat(t), pcall(error, 'x'))"
    gcc.compiler(mode)(*flags, "-c", *files)
    objects = [f"{path.stem}.o" for path in files]
    runs = [["-e", script % size] for size in (2000, 500, 3000)]
    compare(gcc, daemon, mode, lambda cc: cc(*objects, "-lm", "-o", "program"), runs)


def test_lcov_has_the_lines_branches_and_functions_that_gcov_gives(gcc, daemon):
    def make(cc):
        cc("shapes_library.cpp", "-c", "-o", "library.o")
        cc("shapes.cpp", "library.o", "-o", "program")

    make(gcc.compiler("--coverage", stock=True, driver="g++"))
    run("./program")
    expected = gcc.report(*Path().glob("*.gcda"))
    make(gcc.compiler("--coverage", driver="g++"))
    run("./program", env=daemon.env)
    assert export_lcov("--include", "/*", env=daemon.env | gcc.env) == (expected, "")
    assert {*export_lcov(env=daemon.env | gcc.env)[0]} == {
        name for name in expected if "shapes" in name
    }
    calls = daemon.calls()
    assert {name: calls[name] for name in expected["shapes.cpp"]["FNDA"]} == expected["shapes.cpp"][
        "FNDA"
    ]


@pytest.mark.parametrize("lto", [[], ["-flto"]], ids=["plain", "lto"])
def test_flags_do_for_a_build_that_cannot_wrap_its_compiler(daemon, lto):
    gcc = Gcc(MAIN_GCC)
    cflags, libs = (
        shmprof("flags", which, "--compiler", gcc.cc).stdout.split() for which in ("cflags", "libs")
    )
    cc = gcc.compiler("--coverage", stock=True)
    cc("sample.c", "sample_library.c", *lto, "-o", "program")
    run("./program")
    expected = take_gcda()
    cc(*cflags, "sample.c", "sample_library.c", *lto, *libs, "-o", "program")
    run("./program", env=daemon.env)
    assert export_gcda("--strict", env=daemon.env) == (expected, "")
