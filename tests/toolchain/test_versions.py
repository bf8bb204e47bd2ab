"""A toolchain outside the supported versions is named by each command that meets it."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from shmprof.elf.binary import require_binary
from shmprof.elf.makers import raw_version_of
from shmprof.protocol import toolchains
from shmprof.protocol.toolchains import RAW_VERSIONS
from tests.support.commands import PROGRAMS, ROOT, run, shmprof
from tests.support.compilers import CLANG
from tests.support.conda import programs_of
from tests.support.python import write
from tests.support.rust import copy_workspace
from tests.support.stock import run_stock
from tests.tools.test_doctor import problems

SAMPLE = [PROGRAMS / "sample.c", PROGRAMS / "sample_library.c"]
FUTURE = RAW_VERSIONS[-1] + 1
LINKS = ["", "-s -no-pie", "-s -static-pie", "-s -fuse-ld=lld", "-fuse-ld=mold", "-fuse-ld=gold"]
LINKS += ["-s -Wl,-z,pack-relative-relocs", "-s -shared -fPIC", "-shared -fPIC -fuse-ld=lld"]


def from_the_future():
    return write("future.c", f"unsigned long __llvm_profile_raw_version = {FUTURE};")


def link(*words, compiler=CLANG):
    return shmprof("cc", "--coverage", compiler, *SAMPLE, *words, "-o", "program").stderr


def test_a_raw_version_from_the_future_is_named_by_cc_run_and_doctor(daemon):
    said = [link("-s", from_the_future())]
    said.append(shmprof("run", "--", "./program", env=daemon.env).stderr)
    said.append(problems("program")["toolchain"])
    for text in said:
        assert f"raw profile version {FUTURE}, from clang 22" in text
        assert "writes its stock .profraw" in text
    assert daemon.snapshot().series == ()
    assert f"version {FUTURE}" in shmprof("run", "--", "sh", "-c", "./program").stderr


@pytest.mark.parametrize("flags", LINKS)
@pytest.mark.breadth
def test_the_raw_version_is_found_however_the_binary_is_linked(flags):
    assert f"raw profile version {FUTURE}" in link(from_the_future(), *flags.split())


@pytest.mark.parametrize("mode", ["--coverage", "--pgo"])
def test_the_raw_version_in_a_binary_is_that_of_its_stock_file(build, version, mode):
    program = build.sample(mode=mode, compiler=f"clang-{version}")
    (profile,) = run_stock(program, directory=".")[1]
    assert raw_version_of(require_binary(str(program))) == profile.read_bytes()[8]


def test_a_newer_compiler_with_a_known_format_is_named_and_attaches(daemon):
    said = [link(write("signed.s", '.ident "clang version 99.1.0"\n'), "-Wl,-z,noexecstack")]
    said.append(shmprof("run", "--", "./program", env=daemon.env).stderr)
    said.append(shmprof("doctor", "program").stdout)
    for text in said:
        assert f"built by clang 99, and this shmprof supports clang {toolchains.CLANG.span}" in text
        assert "It can attach" in text
    assert daemon.calls()["main"] == 1


@pytest.mark.wide
@pytest.mark.parametrize(("version", "fits"), [(14, False), (19, True), (23, False)])
def test_objects_of_two_profile_formats_are_named(daemon, version, fits):
    shmprof("cc", "--coverage", f"clang-{version}", "-fPIC", "-c", SAMPLE[1], "-o", "other.o")
    said = shmprof("cc", "--coverage", CLANG, SAMPLE[0], "other.o").stderr
    ran = shmprof("run", "--", "./a.out", env=daemon.env).stderr
    for text in (said, ran, str(problems("a.out"))):
        assert ("mixes the profile formats" in text and f"clang {version}" in text) != fits
    assert (shmprof("report", env=daemon.env, status=None).returncode == 0) == fits


def test_cargo_names_a_newer_rustc(here):
    workspace = copy_workspace(here)
    with open(workspace / "tool/src/main.rs", "a") as source:
        source.write('std::arch::global_asm!(r#".ident "rustc version 1.999.0""#);\n')
    said = shmprof("cargo", "--coverage", "build", "-p", "tool", cwd=workspace).stderr
    assert "was built by rustc 1.999" in said


def test_a_newer_python_is_named_by_run_and_doctor(daemon):
    python = shutil.copy(os.path.realpath(sys.executable), "./python3.99")
    said = shmprof("run", "--python", "--", python, "-V", env=daemon.env).stderr
    for text in (said, problems(python)["toolchain"]):
        assert f"is Python 3.99, and this shmprof supports Python {toolchains.PYTHON.span}" in text


def test_the_doctor_names_the_toolchains_on_path(daemon, here):
    """Each stand-in gives the real tool's answer, with another number."""
    tools = {"clang": (CLANG, "99.1"), "gcc": ("gcc", "10.2"), "rustc": ("rustc", "1.999")}
    tools |= {"python3": (sys.executable, "3.99"), "ld": ("ld.gold", "2.35")}
    for name, (real, number) in tools.items():
        answer = re.sub(r"(?<= )\d+\.\d+", number, run(real, "--version").stdout)
        write(f"bin/{name}", f"#!/bin/sh\ncat <<'END'\n{answer}END\n").chmod(0o755)
    said = shmprof("doctor", env=daemon.env | {"PATH": f"{here}/bin:/usr/bin"}, status=None).stdout
    named = ["clang 99", "GCC 10", "rustc 1.999", "Python 3.99", "binutils 2.35"]
    assert re.findall(r"bin/\w+ is (\w+ [\d.]+), and this shmprof supports", said) == named


@pytest.mark.wide
@pytest.mark.parametrize("version", [23])
def test_old_binutils_are_named_by_the_link_and_by_the_install(daemon, version):
    old = programs_of("binutils_impl_linux-64=2.35.1")
    Path("old").mkdir()
    for name in ("as", "ld"):
        Path("old", name).symlink_to(old / f"x86_64-conda-linux-gnu-{name}")
    # This clang brings a libc that is old enough for that linker.
    words = ["cc", "--coverage", f"clang-{version}", f"--ld-path={os.getcwd()}/old/ld", *SAMPLE]
    assert "is from binutils 2.35" in shmprof(*words).stderr
    run("./a.out", env=daemon.env)
    assert daemon.calls()["main"] == 1
    assert "Use a newer linker" in shmprof(*words, "-Wl,--gc-sections", status=1).stderr

    for part in ("client", "protocol", "deploy"):
        shutil.copytree(ROOT / part, part)
    env = {"SHMPROF_BUILD_CC": f"gcc -B{os.getcwd()}/old"}
    said = run(sys.executable, "deploy/build_hook.py", env=env, status=1).stderr
    assert "the assembler of gcc is from binutils 2.35" in said.splitlines()[-1]


def test_the_c_library_knows_the_versions_of_the_table():
    formats = ROOT / "client/c/formats"
    gccs = re.findall(r"#define \w+EST_GCC (\d+)", (formats / "gcov/gcov.c").read_text())
    assert gccs == [toolchains.GCC.oldest, toolchains.GCC.newest]
    llvm = (formats / "llvm/llvm.c").read_text()
    assert re.findall(r"\{(\d+), \d+, \d+, \d+\}", llvm) == list(map(str, RAW_VERSIONS))
    assert f"knows {RAW_VERSIONS[0]} to {RAW_VERSIONS[-1]}:" in llvm
