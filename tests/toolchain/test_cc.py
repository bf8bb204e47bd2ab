"""`shmprof cc` and `shmprof flags`: every kind of link gives the stock counts."""

import os
import sys
from pathlib import Path

import pytest

from shmprof.toolchain.invocation import Invocation
from tests.support.commands import PROGRAMS, SHMPROF, error_of, run, shmprof
from tests.support.compilers import CLANG, MAIN_VERSION, STOCK_FLAGS
from tests.support.stock import counters_in, export_profdata, run_stock

LINKS = {
    "pie": ["-fPIE", "-pie"],
    "no-pie": ["-fno-pie", "-no-pie"],
    "static": ["-static"],
    "static-pie": ["-fPIE", "-static-pie"],
    "shared": ["-fPIC"],
    "gc": ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"],
    "lto": ["-flto"],
    "thin-lto-gc": ["-flto=thin", "-Wl,--gc-sections"],
    "shared-lto": ["-fPIC", "-flto", "-Wl,-z,defs"],
}
LINKERS = {"bfd": [], "gold": pytest.mark.wide, "lld": pytest.mark.wide, "mold": pytest.mark.wide}
CASES = [
    pytest.param(linker, link, marks=marks)
    for linker, marks in LINKERS.items()
    for link in LINKS
    if (linker, link) != ("gold", "static-pie")  # gold cannot link that at all
]


def assert_equals_stock(daemon, ours, stock):
    output, profiles = run_stock(stock, directory=".")
    assert run(ours, env=daemon.env).stdout == output
    assert counters_in(export_profdata("ours", "--strict", env=daemon.env)) == counters_in(
        *profiles
    )


@pytest.mark.parametrize(("linker", "link"), CASES)
@pytest.mark.breadth
def test_each_linker_and_kind_of_link_gives_the_stock_counts(daemon, build, linker, link):
    flags = ["-O1", f"-fuse-ld={linker}", *LINKS[link]]

    def program(stock):
        library = "sample_library.c"
        if link.startswith("shared"):
            library = build("libsample.so", library, "-shared", *flags, stock=stock)
        return build("sample", "sample.c", library, *flags, stock=stock)

    assert_equals_stock(daemon, program(False), program(True))


@pytest.mark.wide
@pytest.mark.parametrize("linker", [pytest.param(one, marks=LINKERS[one]) for one in LINKERS])
@pytest.mark.parametrize("mode", ["--coverage", "--pgo"])
def test_cpp_with_comdats_in_a_program_and_a_library_gives_the_stock_counts(
    daemon, build, linker, mode
):
    flags = ["-O1", "-fPIC", f"-fuse-ld={linker}", "-Wl,--gc-sections"]

    def program(stock):
        options = {"mode": mode, "stock": stock, "compiler": f"clang++-{MAIN_VERSION}"}
        library = build("libshapes.so", "shapes_library.cpp", "-shared", *flags, **options)
        return build("shapes", "shapes.cpp", "shapes_library.cpp", library, *flags, **options)

    assert_equals_stock(daemon, program(False), program(True))


@pytest.mark.parametrize("lto", [[], ["-flto", "-fuse-ld=lld"]], ids=["plain", "lto"])
def test_flags_do_for_a_build_that_cannot_wrap_its_linker(daemon, build, lto):
    libs = shmprof("flags", "libs", "--compiler", " ".join([CLANG, *lto])).stdout.split()
    assert_equals_stock(
        daemon, build.sample(*lto, *libs, stock=True), build.sample(*lto, stock=True)
    )


def test_bitcode_objects_are_padded_when_the_link_does_not_say_lto(daemon, build):
    objects = [
        build(f"{name}.o", f"{name}.c", "-c", "-flto") for name in ("sample", "sample_library")
    ]
    assert_equals_stock(daemon, build("sample", *objects, "-fuse-ld=lld"), build.sample(stock=True))


def test_the_users_own_flags_work_from_a_response_file_and_standard_input(daemon):
    Path("flags").write_text('-fprofile-instr-generate\r\n-o "my program"\r\n')
    source = "#include <shmprof.h>\nint main(void) { return shmprof_status(); }"
    shmprof("cc", CLANG, "-Werror", "@flags", "-x", "c", "-", input=source)
    run("./my program", env=daemon.env)
    assert daemon.calls(name="my program") == {"main": 1}


@pytest.mark.parametrize("compiler", [CLANG, "gcc"])
def test_a_link_with_no_profiled_code_is_left_alone(compiler):
    sources = [PROGRAMS / "sample.c", PROGRAMS / "sample_library.c"]
    run(compiler, *sources, "-o", "direct")
    shmprof("cc", compiler, *sources, "-o", "wrapped")
    assert Path("wrapped").read_bytes() == Path("direct").read_bytes()


@pytest.mark.parametrize(
    "arguments", [["--version"], ["-v"], ["-dumpmachine"], [PROGRAMS / "plugin.c"], []], ids=str
)
def test_the_compilers_answers_pass_through(arguments):
    direct = run(CLANG, *arguments, status=None)
    wrapped = shmprof("cc", "--coverage", CLANG, *arguments, status=direct.returncode)
    assert (wrapped.stdout, wrapped.stderr[-60:]) == (direct.stdout, direct.stderr[-60:])


def test_assembly_and_headers_compile_without_a_warning():
    Path("empty.s").write_text(".text\n")
    Path("common.h").write_text("int declared(void);\n")
    assert shmprof("cc", "--coverage", CLANG, "-Werror", "-c", "empty.s").stderr == ""
    assert (
        shmprof("cc", "--coverage", CLANG, "-Werror", "common.h", "-o", "common.pch").stderr == ""
    )


def test_a_link_that_leaves_the_counters_unpadded_fails_and_leaves_no_binary():
    Path("reorder.ld").write_text(
        "SECTIONS { __llvm_prf_cnts : { *libshmprof.o(__llvm_prf_cnts) *(__llvm_prf_cnts) } }"
        "INSERT AFTER .data;"
    )
    sources = [PROGRAMS / "sample.c", PROGRAMS / "sample_library.c"]
    error = error_of("cc", "--coverage", CLANG, *sources, "-Wl,-T,reorder.ld", "-o", "sample")
    assert "do not fill whole pages" in error
    assert not os.path.exists("sample")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([CLANG, "-fprofile-instr-generate=%c.profraw"], "continuous mode"),
        (["--pgo", CLANG, "-fprofile-continuous"], "continuous mode"),
        (["--pgo", CLANG, "-m32"], "does not support the target"),
        (["no-such-compiler"], "cannot run no-such-compiler"),
    ],
    ids=str,
)
def test_what_could_never_attach_gets_one_clear_error(arguments, words):
    assert words in error_of("cc", *arguments, PROGRAMS / "plugin.c", "-shared")
    assert os.listdir() == []


@pytest.mark.parametrize(
    "arguments", [[], ["--coverage"], ["--coverage", "--pgo", CLANG], ["-O2"]], ids=str
)
def test_wrong_usage_exits_with_2(arguments):
    shmprof("cc", *arguments, status=2)


@pytest.mark.parametrize(
    ("line", "links", "output"),
    [
        ("cc a.o", True, "a.out"),
        ("ccache cc -MD -MF a.d -oprog a.c", True, "prog"),
        ("cc -shared -Wl,--whole-archive,liba.a -o liba.so", True, "liba.so"),
        ("cc -L. -lprogram", True, "a.out"),
        ("cc -Xlinker main.o", True, "a.out"),
        ("cc a.o -Wl,-d,--relocatable -o c.o", False, "c.o"),
        ("cc a.o -Xlinker -r -o c.o", False, "c.o"),
        ("cc -c a.c -o a.o", False, "a.o"),
        ("cc -r a.o b.o -o c.o", False, "c.o"),
        ("cc -Xlinker --version -isystem include", False, "a.out"),
        ("cc -x c++-header all -o all.pch", False, "all.pch"),
    ],
)
def test_a_command_line_is_understood(line, links, output):
    invocation = Invocation(line.split())
    assert (invocation.links, invocation.output) == (links, output)


def test_a_later_flag_switches_profiling_off():
    assert not Invocation(["cc", *STOCK_FLAGS["--pgo"], "-fno-profile-generate"]).is_profiled


def test_a_compile_imports_neither_click_nor_numpy():
    imports = run(sys.executable, "-X", "importtime", SHMPROF, "cc", CLANG, "--version").stderr
    assert "shmprof.toolchain.cc" in imports
    assert not any(heavy in imports for heavy in ("click", "numpy", "msgpack", "elftools"))
