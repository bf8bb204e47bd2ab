"""The recipes in docs/building.md, each with a program and a shared library."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.commands import PROGRAMS, run
from tests.support.compilers import CLANG, MAIN_VERSION
from tests.support.lanes import increments_in

CLANGXX = f"clang++-{MAIN_VERSION}"


@pytest.fixture(params=["", pytest.param("--threads", marks=pytest.mark.wide)])
def threads(request):
    return request.param


@pytest.fixture
def wrapped(threads):
    wrapper = f"shmprof cc --coverage {threads}".strip()
    return {"CC": f"{wrapper} {CLANG}", "CXX": f"{wrapper} {CLANGXX}"}


@pytest.fixture(autouse=True)
def sources(here):
    for name in ("shapes.cpp", "shapes_library.cpp", "shapes.hpp"):
        shutil.copy(PROGRAMS / name, here)


def assert_both_modules_count(daemon, program, threads=""):
    run(program, env=daemon.env)
    calls = daemon.calls()
    assert (calls["main"], calls["_Z14sum_of_squaresl"], len(daemon.snapshot().series)) == (1, 1, 2)
    binaries = [os.fsdecode(series.paths[-1]) for series in daemon.snapshot().series]
    assert [increments_in(path)[0] > 0 for path in binaries] == [bool(threads)] * 2


def test_make(daemon, wrapped, threads):
    Path("Makefile").write_text(
        "CXXFLAGS = -fPIC\n"
        "shapes: shapes.o libshapes.so\n\t$(CXX) $^ -Wl,-rpath,. -o $@\n"
        "libshapes.so: shapes_library.o\n\t$(CXX) -shared $^ -o $@\n"
    )
    assert run("make", "-j2", f"CXX={wrapped['CXX']}").stderr == ""
    assert_both_modules_count(daemon, "./shapes", threads)


def write_cmake_lists():
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\nproject(shapes CXX)\n"
        "add_library(library SHARED shapes_library.cpp)\n"
        "add_executable(shapes shapes.cpp)\ntarget_link_libraries(shapes library)\n"
    )


def test_cmake(daemon, wrapped, threads):
    write_cmake_lists()
    run("cmake", "-B", "build", env=wrapped)
    run("cmake", "--build", "build")
    assert_both_modules_count(daemon, "build/shapes", threads)


@pytest.mark.wide
def test_cmake_with_ccache_serves_no_stale_object(daemon, here, threads):
    write_cmake_lists()
    env = {"CCACHE_DIR": here / "ccache", "CXX": CLANGXX}
    wrapper = f"shmprof;cc;{threads}".strip(";")
    atomic = " -fprofile-update=atomic" * bool(threads)
    launchers = ["-DCMAKE_CXX_COMPILER_LAUNCHER=ccache", f"-DCMAKE_CXX_LINKER_LAUNCHER={wrapper}"]
    for flags in ("", "-fprofile-instr-generate -fcoverage-mapping" + atomic):
        run("cmake", "-B", "build", *launchers, f"-DCMAKE_CXX_FLAGS={flags}", env=env)
        run("cmake", "--build", "build", env=env)
    assert_both_modules_count(daemon, "build/shapes", threads)


@pytest.mark.wide
def test_ccache_inside_the_wrapper_sees_the_mode(daemon, here):
    env = {"CCACHE_DIR": here / "ccache"}
    for mode in ([], ["--coverage"]):
        compiler = ["shmprof", "cc", *mode, "ccache", CLANGXX]
        run(*compiler, "-c", "shapes.cpp", env=env)
        run(*compiler, "-shared", "-fPIC", "shapes_library.cpp", "-o", "libshapes.so", env=env)
        run(*compiler, "shapes.o", "./libshapes.so", "-o", "shapes", env=env)
    assert_both_modules_count(daemon, "./shapes")


@pytest.mark.wide
def test_meson(daemon, wrapped, threads):
    Path("meson.build").write_text(
        "project('shapes', 'cpp')\n"
        "library = shared_library('shapes', 'shapes_library.cpp')\n"
        "executable('shapes', 'shapes.cpp', link_with: library)\n"
    )
    run("meson", "setup", "build", env=wrapped)
    run("meson", "compile", "-C", "build")
    assert_both_modules_count(daemon, "build/shapes", threads)


@pytest.mark.wide
def test_libtool(daemon, wrapped, threads):
    Path("configure.ac").write_text(
        "AC_INIT([shapes], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CXX\n"
        "LT_INIT([disable-static])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
    )
    Path("Makefile.am").write_text(
        "lib_LTLIBRARIES = libshapes.la\nlibshapes_la_SOURCES = shapes_library.cpp\n"
        "bin_PROGRAMS = shapes\nshapes_SOURCES = shapes.cpp\nshapes_LDADD = libshapes.la\n"
    )
    run("autoreconf", "--install")
    run("./configure", env=wrapped)
    run("make")
    assert_both_modules_count(daemon, "./shapes", threads)
