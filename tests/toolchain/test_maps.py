"""The map that a link puts into a binary, as it arrives in the manifest."""

import os
import shutil
import struct
import time
from pathlib import Path

import pytest

from shmprof.elf.binary import MAPS, require_binary
from shmprof.profile.snapshot_file import load
from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.compilers import CLANG, MAIN_VERSION
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.maps import blob_ids, digests_in, files_in, maps_in
from tests.support.processes import calls_in
from tests.support.python import write
from tests.support.release import old_environment
from tests.support.rust import copy_workspace

GCC = Gcc(MAIN_GCC).cc
SAMPLE = [PROGRAMS / "sample.c", PROGRAMS / "sample_library.c"]
SOURCES = ["src/main.c", "src/half.c", "src/half.h"]
LINKERS = ["bfd", "gold", "lld", "mold"]
LINKS = {
    "pie": ["-fPIE", "-pie"],
    "no-pie": ["-fno-pie", "-no-pie"],
    "static": ["-static"],
    "static-pie": ["-fPIE", "-static-pie"],
    "lto-gc": ["-flto", "-Wl,--gc-sections", "-s"],
}
STRIPS = {
    "strip": ["strip"],
    "llvm-strip": [f"llvm-strip-{MAIN_VERSION}"],
    "eu-strip": ["eu-strip"],
}
wide = pytest.mark.wide
both = pytest.mark.parametrize("compiler", [CLANG, GCC])
mostly_clang = pytest.mark.parametrize("compiler", [CLANG, pytest.param(GCC, marks=wide)])


def linker_flags(compiler, linker):
    return Gcc(MAIN_GCC).linker(linker) if compiler == GCC else [f"-fuse-ld={linker}"]


def cc(*arguments, **options):
    assert shmprof("cc", "--coverage", *arguments, **options).stderr == ""


def counted(daemon, *command):
    run(*command, env=daemon.env)
    snapshot = daemon.snapshot()
    assert snapshot.losses == ()
    return snapshot


@pytest.fixture
def project(here):
    """Its sources are a minute old, so that a later write differs on every filesystem."""
    write("src/half.h", "static inline int halve(int n) { return n / 2; }\nint half(int);\n")
    write("src/half.c", '#include "half.h"\nint half(int n) { return halve(n); }\n')
    write("src/main.c", '#include "half.h"\nint main(void) {\n    return half(1);\n}\n')
    for path in SOURCES:
        os.utime(path, (time.time() - 60,) * 2)
    return here


@both
def test_a_stripped_program_hands_over_its_files_hashes(daemon, project, compiler):
    run("git", "init", "-q")
    cc(compiler, *SOURCES[:2], "-o", "program")
    run("strip", "program")
    snapshot = counted(daemon, "./program")
    assert digests_in(snapshot) == blob_ids(*SOURCES)
    main = files_in(snapshot)["main.c"]
    assert (main.path, main.name, main.lines) == (f"{project}/src/main.c", "src/main.c", 4)


@wide
def test_each_clang_gives_a_map(daemon, project, version):
    cc(f"clang-{version}", *SOURCES[:2], "-o", "program")
    assert digests_in(counted(daemon, "./program")) == blob_ids(*SOURCES)


@wide
@pytest.mark.parametrize("mapped", [False, True])
def test_each_gcc_gives_a_map(daemon, project, gcc, mapped):
    os.mkdir("build")
    flags = [f"-ffile-prefix-map={project}=."] * mapped
    cc(gcc.cc, *flags, *(project / one for one in SOURCES[:2]), "-o", "program", cwd="build")
    assert digests_in(counted(daemon, "build/program")) == blob_ids(*SOURCES)


@wide
@pytest.mark.parametrize(
    ("compiler", "linker", "link"),
    [
        (compiler, linker, link)
        for compiler in (CLANG, GCC)
        for linker in LINKERS
        for link in LINKS
        # These cannot link at all.
        if (linker, link) != ("gold", "static-pie")
        and (compiler, linker, link) != (GCC, "lld", "lto-gc")
    ],
)
def test_each_linker_and_kind_of_link_keeps_the_map(daemon, compiler, linker, link):
    cc(compiler, "-O1", *linker_flags(compiler, linker), *LINKS[link], *SAMPLE, "-o", "program")
    run("strip", "program", "-o", "stripped")
    counted(daemon, "./program")
    snapshot = counted(daemon, "./stripped")
    assert (digests_in(snapshot), len(snapshot.manifests)) == (blob_ids(*SAMPLE), 1)
    assert calls_in(snapshot)["collatz_steps"] == 200


@wide
@both
@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("threads", [[], ["--threads"]], ids=["plain", "threads"])
def test_the_map_outlasts_each_tool_that_strips(daemon, compiler, linker, threads):
    cc(*threads, compiler, "-g", *linker_flags(compiler, linker), *SAMPLE, "-o", "program")
    for name, tool in STRIPS.items():
        assert run(*tool, "program", "-o", name).stderr == ""
    assert run("objcopy", "--only-keep-debug", "program", "debug").stderr == ""
    for name in ("program", "debug"):
        assert "sample_library.c" in run(f"llvm-dwarfdump-{MAIN_VERSION}", name).stdout
    split = ["objcopy", "--strip-all", "--add-gnu-debuglink=debug", "program", "objcopy"]
    assert run(*split).stderr == ""
    for name in ("program", *STRIPS, "objcopy"):
        snapshot = counted(daemon, f"./{name}")
        assert ("it has lanes" in shmprof("doctor", name, status=None).stdout) == bool(threads)
    assert (digests_in(snapshot), len(snapshot.manifests)) == (blob_ids(*SAMPLE), 1)
    assert calls_in(snapshot)["collatz_steps"] == 500


@wide
@pytest.mark.parametrize("tool", STRIPS)
def test_the_map_does_not_keep_a_stripped_file_large(project, tool):
    write("debug.s", '.section .debug_filler\n.zero 4000000\n.section .note.GNU-stack,""\n')
    cc(CLANG, *SOURCES[:2], "debug.s", "-o", "program")
    run(*STRIPS[tool], "program", "-o", "stripped")
    assert os.path.getsize("stripped") < 1_000_000 < os.path.getsize("program")


@wide
@both
@pytest.mark.parametrize("linker", LINKERS)
def test_a_library_and_a_plugin_have_maps_of_their_own(daemon, here, compiler, linker):
    flags = [compiler, *linker_flags(compiler, linker)]
    library, plugin, host = (PROGRAMS / f"{one}.c" for one in ("sample_library", "plugin", "host"))
    cc(*flags, "-shared", "-fPIC", library, "-o", "libsample.so")
    cc(*flags, "-shared", "-fPIC", plugin, "-o", "plugin.so")
    cc(*flags, host, "-Wl,--no-as-needed", here / "libsample.so", "-o", "host")
    run("strip", "libsample.so", "plugin.so")
    snapshot = counted(daemon, "./host", "./plugin.so", 3)
    assert (digests_in(snapshot), len(maps_in(snapshot))) == (blob_ids(library, plugin, host), 3)


@wide
@pytest.mark.parametrize("link", [[], ["-static"]], ids=["pie", "static"])
def test_a_program_for_aarch64_has_a_map(daemon, link):
    cc("aarch64-linux-gnu-gcc", *link, *SAMPLE, "-o", "program")
    run("aarch64-linux-gnu-strip", "program")
    snapshot = counted(daemon, "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "./program")
    assert digests_in(snapshot) == blob_ids(*SAMPLE)


def test_a_program_from_both_compilers_has_a_map_for_each(daemon, project):
    cc(GCC, "-c", "src/half.c")
    cc(CLANG, "src/main.c", "half.o", "-lgcov", "-o", "program")
    snapshot = counted(daemon, "./program")
    assert (digests_in(snapshot), len(maps_in(snapshot))) == (blob_ids(*SOURCES), 2)


@mostly_clang
def test_a_sandbox_with_no_files_writes_a_large_map_into_a_supplied_region(project, compiler):
    names = [os.urandom(100).hex() for _ in range(300)]  # which do not compress
    for name in names:
        write(name, f"void f{name[:9]}(void) {{}}")
    write("wide.c", "".join(f'#include "{name}"\n' for name in names))
    sizes = []
    for options in (["--no-map"], []):
        cc(*options, compiler, "-static", *SOURCES[:2], "wide.c", "-o", "program")
        sizes.append(int(shmprof("size", "program").stdout))
    assert sizes[1] - sizes[0] > require_binary("program").size_of(MAPS) - 4096 > 30_000
    sandbox = ["bwrap", "--unshare-all", "--ro-bind", "program", "/program", "/program"]
    with open("region", "w+b") as region:
        region.truncate(sizes[1])
        run(*sandbox, env={"SHMPROF_REGION_FD": region.fileno()}, pass_fds=[region.fileno()])
    assert digests_in(load("region")) == blob_ids(*SOURCES, *names)


@mostly_clang
def test_a_program_counts_without_its_map(daemon, project, compiler):
    cc("--no-map", compiler, *SOURCES[:2], "-o", "without")
    cc(compiler, *SOURCES[:2], "-o", "with")
    run("objcopy", f"--remove-section={MAPS}", "with", "removed")
    counted(daemon, "./without")
    snapshot = counted(daemon, "./removed")
    assert (maps_in(snapshot), calls_in(snapshot)["half"]) == ([], 2)


def test_the_attach_of_a_known_build_does_not_touch_the_map(daemon, start_daemon, project):
    """The second run is of a copy in which the map's segment cannot be read."""
    cc(CLANG, *SOURCES[:2], "-o", "program")
    data, section = Path("program").read_bytes(), require_binary("program").sections[MAPS]
    readable, closed = (struct.pack("<IIQ", 1, flags, section.offset) for flags in (4, 0))
    Path(shutil.copy("program", "closed")).write_bytes(data.replace(readable, closed))
    counted(daemon, "./program")
    assert calls_in(counted(daemon, "./closed"))["half"] == 2
    assert run("./closed", env=start_daemon("new").env, status=None).returncode < 0


@mostly_clang
def test_only_a_change_of_the_text_makes_another_build(daemon, project, compiler):
    ids, programs = [], []
    for comment in ("first", "first", "other"):
        write("src/main.c", f"int main(void) {{ return 0; }} /* {comment} */")
        cc(compiler, "-frandom-seed=1", "src/main.c", "-o", "program")
        ids += blob_ids("src/main.c").values()
        programs.append(Path("program").read_bytes())
        snapshot = counted(daemon, "./program")
    assert programs[0] == programs[1]
    builds = [daemon.snapshot(build=one) for one in snapshot.manifests]
    assert {digests_in(one)["main.c"]: one.series[0].runs for one in builds} == {
        ids[0]: 2,
        ids[2]: 1,
    }


@both
@pytest.mark.parametrize("half", [["half.o"], pytest.param(["-L", ".", "-l", "half"], marks=wide)])
def test_a_source_that_is_edited_before_the_link_gets_no_hash(daemon, project, compiler, half):
    cc(compiler, "-c", *SOURCES[:2])
    run("ar", "rc", "libhalf.a", "half.o")
    for path in Path().glob("*.*"):
        os.utime(path, (time.time() - 30,) * 2)
    write("src/half.c", "/* edited */")
    cc(compiler, "main.o", *half, "-o", "program")
    snapshot = counted(daemon, "./program")
    assert [name for name, file in files_in(snapshot).items() if file.is_edited] == ["half.c"]
    assert digests_in(snapshot) == blob_ids(*SOURCES) | {"half.c": ""}


@pytest.mark.parametrize("is_told", [True, False], ids=["told", "guessed"])
@pytest.mark.parametrize("new", ["/no/such/place", "."])
@pytest.mark.parametrize(
    ("compiler", "option"),
    [(CLANG, "file"), (CLANG, "coverage"), (GCC, "profile"), (GCC, "file")],
)
@pytest.mark.breadth
def test_a_prefix_map_does_not_hide_the_real_files(daemon, project, compiler, option, new, is_told):
    os.mkdir("build")
    flag = f"-f{option}-prefix-map={project}={new}"
    cc(compiler, flag, "-c", *(project / one for one in SOURCES[:2]), cwd="build")
    cc(compiler, *[flag] * is_told, "main.o", "half.o", "-o", "program", cwd="build")
    assert digests_in(counted(daemon, "build/program")) == blob_ids(*SOURCES)


@wide
@both
def test_another_version_at_the_recorded_path_is_not_taken(daemon, project, compiler):
    write("installed/main.c", "/* an older release */")
    flag = f"-ffile-prefix-map={project}/src={project}/installed"
    cc(compiler, flag, *(project / one for one in SOURCES[:2]), "-o", "program")
    assert digests_in(counted(daemon, "./program")) == blob_ids(*SOURCES)


@mostly_clang
def test_dots_after_a_linked_build_directory_lead_to_the_real_file(daemon, project, compiler):
    os.makedirs("build")
    os.makedirs("far/away")
    (link := project / "far/away/link").symlink_to(project / "build")
    sources = [f"../{one}" for one in SOURCES[:2]]
    cc(compiler, *sources, "-o", "program", cwd=link, env={"PWD": link})
    snapshot = counted(daemon, "build/program")
    assert digests_in(snapshot) == blob_ids(*SOURCES)
    assert files_in(snapshot)["main.c"].path == f"{project}/src/main.c"


@wide
def test_data_with_a_slash_before_the_path_of_a_gcda_does_not_hide_its_notes(daemon):
    write("main.c", 'const char digits[8] = "abcde+/x";\nint main(void) { return 0; }')
    cc(GCC, "main.c", "-o", "a-long-name-so-that-its-path-is-aligned")
    snapshot = counted(daemon, "./a-long-name-so-that-its-path-is-aligned")
    assert digests_in(snapshot) == blob_ids("main.c")


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ([], "--remap-path-prefix={}=/no/such/place"),
        pytest.param([], "", marks=wide),
        pytest.param(["--threads"], "-Cstrip=symbols", marks=wide),
        pytest.param([], "--remap-path-prefix={}=", marks=wide),
        *(pytest.param([], f"-Clink-arg=-fuse-ld={one}", marks=wide) for one in ("bfd", "mold")),
    ],
    ids=str,
)
def test_a_rust_program_has_a_map(daemon, here, options, flags):
    workspace = copy_workspace(here)
    env = {"RUSTFLAGS": flags.format(workspace)}
    shmprof("cargo", "--coverage", *options, "build", "-p", "server", cwd=workspace, env=env)
    sources = [workspace / "server/src/main.rs", workspace / "common/src/lib.rs"]
    assert digests_in(counted(daemon, workspace / "target/debug/server")) == blob_ids(*sources)


@wide
def test_cargo_links_again_when_the_map_is_switched_off(daemon, here):
    workspace = copy_workspace(here)
    for options in ([], ["--no-map"]):
        shmprof("cargo", "--coverage", *options, "build", "-p", "tool", cwd=workspace)
        snapshot = counted(daemon, workspace / "target/debug/tool")
    assert (len(snapshot.manifests), len(maps_in(snapshot))) == (2, 1)


@wide
def test_a_crate_that_is_edited_during_the_build_gets_no_hash(daemon, here):
    rustc, env = ["shmprof-rustc", "rustc", "--crate-name"], {"SHMPROF_CARGO_OPTIONS": "--coverage"}
    write("part.rs", "pub fn work() {}")
    write("main.rs", "fn main() { part::work() }")
    run(*rustc, "part", "--crate-type=lib", "part.rs", env=env)
    os.utime("libpart.rlib", (time.time() - 30,) * 2)
    run(*rustc, "main", "--edition=2021", "--extern", "part=libpart.rlib", "main.rs", env=env)
    assert digests_in(counted(daemon, "./main")) == blob_ids("main.rs") | {"part.rs": ""}


@wide
def test_binaries_from_before_maps_work_beside_new_ones(daemon):
    plugin, host = "plugin.c", "host.c"
    for name, env in (("old", old_environment()), ("new", None)):
        cc(CLANG, "-shared", "-fPIC", PROGRAMS / plugin, "-o", f"{name}.so", env=env)
        cc(CLANG, PROGRAMS / host, "-o", name, env=env)
    counted(daemon, "./new", "./old.so", 2)
    snapshot = counted(daemon, "./old", "./new.so", 3)
    assert calls_in(snapshot)["plugin_work"] == 5
    assert digests_in(snapshot) == blob_ids(PROGRAMS / plugin, PROGRAMS / host)
