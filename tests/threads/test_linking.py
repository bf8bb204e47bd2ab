"""What `--threads` makes of each kind of link, and when it keeps the atomics."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from shmprof.elf import lanes
from shmprof.elf.binary import require_binary
from shmprof.elf.image import Image, find_functions
from shmprof.elf.instructions import find_instructions
from shmprof.elf.record import Linked
from tests.support.commands import PROGRAMS, error_of, run, shmprof
from tests.support.compilers import CLANG, MAIN_VERSION, STOCK_ATOMIC
from tests.support.gcc import MAIN_GCC, Gcc, export_gcda, take_gcda
from tests.support.lanes import has_only_lanes, increments_in
from tests.support.stock import (
    counters_in,
    export_profdata,
    optimised,
    run_stock,
)
from tests.toolchain.test_cc import LINKERS, LINKS, assert_equals_stock

RACERS = PROGRAMS / "racers.c"
QUICK = {"pie", "static", "shared-lto"}
CASES = [
    pytest.param(linker, link, marks=marks if link in QUICK else pytest.mark.wide)
    for linker, marks in LINKERS.items()
    for link in LINKS
    if (linker, link) != ("gold", "static-pie")
]


def link(*words, compiler=CLANG):
    """Returns what the wrapper said."""
    return shmprof("cc", "--coverage", "--threads", compiler, *words, "-o", "program").stderr


def contended_in(daemon, program="./program"):
    run(program, env=daemon.env)
    assert daemon.snapshot().losses == ()
    return daemon.calls()["contended"]


def with_racers_in(kind, compile, flags):
    """In a shared link, the threads and the function that they race in are the library's."""
    if not kind.startswith("shared"):
        return [compile("racers", RACERS, *flags)]
    library = compile("libracers.so", RACERS, "-Dmain=run_racers", "-shared", *flags)
    Path("main.c").write_text("int run_racers(void); int main(void) { return run_racers(); }")
    return [compile("racers", Path("main.c").absolute(), library, *flags), library]


@pytest.mark.parametrize(("linker", "kind"), CASES)
@pytest.mark.breadth
def test_each_linker_and_kind_of_link_gives_the_atomic_counts(daemon, build, linker, kind):
    flags = ["-O2", f"-fuse-ld={linker}", *LINKS[kind]]

    def binaries(stock):
        return with_racers_in(kind, lambda *words: build(*words, stock=stock, threads=True), flags)

    ours = binaries(stock=False)
    assert all(map(has_only_lanes, ours))
    assert_equals_stock(daemon, ours[0], binaries(stock=True)[0])


@pytest.mark.parametrize(
    ("linker", "kind"),
    [
        case
        for case in CASES
        if "thin" not in case.values[1]
        and not (case.values[0] == "lld" and "lto" in case.values[1])
    ],
)
@pytest.mark.breadth
def test_the_same_with_gcc(daemon, linker, kind):
    gcc = Gcc(MAIN_GCC)
    flags = ["-O2", *gcc.linker(linker), *LINKS[kind]]

    def binaries(stock):
        def compile(name, *words):
            gcc.compiler("--coverage", stock, threads=True)(*words, "-o", name)
            return Path(name).absolute()

        return with_racers_in(kind, compile, flags)

    run(binaries(stock=True)[0])
    expected = take_gcda()
    ours = binaries(stock=False)
    run(ours[0], env=daemon.env)
    assert all(map(has_only_lanes, ours))
    assert gcc.contents(export_gcda("--strict", env=daemon.env)[0]) == gcc.contents(expected)


@pytest.mark.parametrize("mode", ["--coverage", "--pgo"])
def test_each_clang_gives_the_atomic_counts_and_a_profile_that_fits(daemon, build, version, mode):
    options = {"mode": mode, "compiler": f"clang-{version}", "threads": True}
    program = build("racers", RACERS, "-O2", **options)
    tool = f"llvm-profdata-{version}"
    _, expected = run_stock(build("racers", RACERS, "-O2", stock=True, **options), directory=".")
    run(program, env=daemon.env)
    profile = export_profdata("ours", "--strict", env=daemon.env)
    assert counters_in(profile, tool=tool) == counters_in(*expected, tool=tool)
    assert has_only_lanes(program)
    assert '"function_entry_count", i64 4}' in optimised(options["compiler"], profile, RACERS)


def test_each_gcc_gives_the_atomic_profile(daemon, gcc):
    gcc.compiler("--pgo", stock=True, threads=True)("-O2", RACERS, "-o", "racers")
    run("./racers")
    expected = take_gcda()
    gcc.compiler("--pgo", threads=True)("-O2", RACERS, "-o", "racers")
    run("./racers", env=daemon.env)
    assert has_only_lanes("racers")
    assert gcc.contents(export_gcda("--strict", env=daemon.env)[0]) == gcc.contents(expected)


def test_counters_of_both_compilers_in_one_binary_each_get_lanes(daemon):
    shmprof("cc", "--coverage", "--threads", "gcc", "-c", RACERS, "-Dmain=run_racers")
    Path("main.c").write_text("int run_racers(void); int main(void) { return run_racers(); }")
    libgcov = run("gcc", "-print-file-name=libgcov.a").stdout.strip()
    assert link("main.c", "racers.o", libgcov) == ""
    assert (contended_in(daemon), daemon.calls()["main"]) == (4_000_000, 1)
    assert has_only_lanes("program")


@pytest.mark.parametrize(
    ("flags", "strip"),
    [("-s", None), ("-s -static", None), ("", "strip"), ("", f"llvm-strip-{MAIN_VERSION}")],
)
@pytest.mark.breadth
def test_a_stripped_binary_keeps_its_lanes(daemon, flags, strip):
    assert link(RACERS, *flags.split()) == ""
    if strip:
        run(strip, "program")
    assert (contended_in(daemon), increments_in("program")[0] > 0) == (4_000_000, True)


def test_a_byte_that_looks_like_a_lock_before_a_plain_increment_is_left_alone(daemon):
    """`and $-16, %rax` ends with F0. Were that changed, the function would return another value."""
    Path("plain.c").write_text(
        '__attribute__((used, retain, section("__llvm_prf_cnts"))) static long plain;\n'
        "long align(long value) {\n"
        '    __asm__ volatile("andq $-16, %0\\n incq plain(%%rip)" : "+r"(value));\n'
        "    return value;\n"
        "}\n"
        "long plain_count(void) { return *(volatile long *)&plain; }\n"
    )
    Path("main.c").write_text(
        "long align(long), plain_count(void); int run_racers(void);\n"
        "int main(void) { return run_racers() || align(255) != 240 || plain_count() != 1; }"
    )
    run(CLANG, "-O2", "-c", "plain.c")
    assert b"\xf0\x48\xff\x05" in Path("plain.o").read_bytes()
    shmprof("cc", "--coverage", "--threads", CLANG, "-c", RACERS, "-Dmain=run_racers")
    assert "some objects in program seem to have plain" in link("main.c", "racers.o", "plain.o")
    assert (contended_in(daemon), has_only_lanes("program")) == (4_000_000, True)


def test_an_object_with_plain_counters_still_counts_and_is_warned_of(daemon, compiler):
    shmprof("cc", "--coverage", compiler, "-O2", "-c", PROGRAMS / "plugin.c")
    assert "Compile all of them with --threads" in link(RACERS, "plugin.o", compiler=compiler)
    assert (contended_in(daemon), daemon.calls()["plugin_loaded"]) == (4_000_000, 1)
    assert "plain counters" in shmprof("show", env=daemon.env).stdout


def test_a_function_that_does_not_decode_keeps_its_atomics(daemon):
    Path("odd.c").write_text(
        '__attribute__((constructor)) void odd(void) { __asm__("jmp 1f; .byte 0x06; 1:"); }'
    )
    assert link(RACERS, "odd.c") == ""
    assert (contended_in(daemon), daemon.calls()["odd"]) == (4_000_000, 1)
    assert increments_in("program")[1] == 1


def test_instructions_start_where_objdump_says_in_a_real_library():
    """libm has hand-written code, and many vector instructions."""
    binary = require_binary(run("gcc", "-print-file-name=libm.so.6").stdout.strip())
    image = Image.read(binary.path)
    starts, ends = (one - image.start for one in find_functions(binary, image))
    ours = np.flatnonzero(find_instructions(image.code, starts, ends)) + image.start
    listing = run("objdump", "-d", "--no-show-raw-insn", binary.path).stdout
    theirs = {int(at, 16) for at in re.findall(r"(?m)^ +(\w+):\t", listing)}
    # objdump joins `fwait` to the next instruction.
    extra = [at for at in set(ours.tolist()) - theirs if image.code[at - image.start - 1] != 0x9B]
    assert (extra, len(ours) > 0.95 * len(theirs)) == ([], True)


OWN_CREATE = """
#define _GNU_SOURCE
#include <dlfcn.h>
typedef int create(void *, void *, void *, void *);
int pthread_create(void *a, void *b, void *c, void *d) {
    return ((create *)dlvsym(RTLD_NEXT, "pthread_create", "GLIBC_2.2.5"))(a, b, c, d);
}
"""
OWN_WRAPPER = """
int __real_pthread_create(void *, void *, void *, void *);
int __wrap_pthread_create(void *a, void *b, void *c, void *d) {
    return __real_pthread_create(a, b, c, d);
}
"""
OBSTACLES = {
    "wrgsbase": ([PROGRAMS / "gs_user.c", "-DWAY=1"], "", "uses the GS segment"),
    "arch_prctl": ([PROGRAMS / "gs_user.c", "-DWAY=2"], "", "uses the GS segment"),
    "a GS prefix": ([PROGRAMS / "gs_user.c", "-DWAY=3"], "", "uses the GS segment"),
    "size": (
        [],
        '__asm__(".section __llvm_prf_cnts,\\"awR\\"; .zero 17000000; .text");',
        "too large: the lanes for its 17.0 MB",
    ),
    "sanitizer": (["-fsanitize=undefined,address"], "", "a sanitizer"),
    "timer": ([], "int timer_create(); void *timers = timer_create;", "calls timer_create"),
    "a collector": (["-rdynamic"], "void GC_init(void) {}", "garbage collector"),
    "own wrapper": (["-Wl,--wrap=pthread_create"], OWN_WRAPPER, "a pthread_create of its own"),
    "own pthread_create": (["-w"], OWN_CREATE, "a pthread_create of its own"),
    "version script": (["-Wl,--version-script=hidden"], "", "does not export pthread_create"),
    "relocations": (["-Wl,--emit-relocs"], "", "keeps its relocations"),
    "no functions": (["-s", "-fno-asynchronous-unwind-tables"], "", "none of its increments"),
    "hidden static": (
        ["-no-pie", "-static-libgcc", "-Wl,-static,--no-dynamic-linker"],
        "",
        "linked statically",
    ),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
@pytest.mark.breadth
def test_where_lanes_cannot_be_used_one_line_says_why_and_atomics_are_exact(daemon, obstacle):
    flags, source, words = OBSTACLES[obstacle]
    Path("more.c").write_text(source + "\n")
    Path("hidden").write_text("{ local: *; };")
    (said,) = link(RACERS, "more.c", *flags).splitlines()
    assert said.startswith("shmprof: note: program keeps atomic counters")
    assert words in said
    assert (contended_in(daemon), increments_in("program")[0]) == (4_000_000, 0)
    assert words in shmprof("doctor", "program").stdout


@pytest.mark.parametrize("threads", [[], ["--threads"]], ids=["plain", "threads"])
@pytest.mark.parametrize("linker", ["bfd", "mold"])
def test_the_programs_own_thread_functions_in_an_archive_are_the_ones_called(linker, threads):
    Path("own.c").write_text("int pthread_create() { return 20; } int thrd_create() { return 1; }")
    Path("main.c").write_text(
        "int pthread_create(), thrd_create();\n"
        "int main(void) { return pthread_create(0, 0, 0, 0) + thrd_create(0, 0, 0); }"
    )
    run("gcc", "-w", "-c", "own.c")
    run("ar", "rcs", "libown.a", "own.o")
    flags = ["-w", f"-fuse-ld={linker}", "main.c", "-L.", "-lown", "-o", "program"]
    shmprof("cc", "--coverage", *threads, CLANG, *flags)
    run("./program", status=21)


@pytest.mark.parametrize("threads", [[], ["--threads"]], ids=["plain", "threads"])
def test_a_library_with_unversioned_references_links_and_dlerror_is_kept(threads):
    Path("library.c").write_text(
        "int pthread_create(), thrd_create(), dlsym();\n"
        "void *used[] = {pthread_create, thrd_create, dlsym};"
    )
    Path("main.c").write_text(
        "#include <dlfcn.h>\nint run_racers(void); extern void *used[];\n"
        'int main(void) { dlopen("none.so", RTLD_NOW); run_racers(); return !dlerror() || !*used; }'
    )
    run("gcc", "-w", "-shared", "-fPIC", "-nostdlib", "library.c", "-o", "library.so")
    run("gcc", "-c", RACERS, "-Dmain=run_racers")
    shmprof("cc", "--coverage", *threads, "gcc", "main.c", "racers.o", "./library.so")
    run("./a.out")


@pytest.mark.parametrize("flags", ["-mcmodel=large", "-ffunction-sections -Wl,--unique=.text.*"])
def test_plain_increments_in_unusual_code_are_not_taken_for_exact(flags):
    shmprof("cc", "--coverage", CLANG, "-c", RACERS, flags.split()[0])
    assert "seem to have plain counters" in link("racers.o", *flags.split()[1:])


def test_an_llvm_option_that_the_build_gives_already_is_not_repeated(version):
    assert link(RACERS, "-mllvm", "-sink-common-insts=false", compiler=f"clang-{version}") == ""


def test_a_rewrite_that_fails_its_check_leaves_the_linkers_file(monkeypatch):
    arguments = [*STOCK_ATOMIC, "-shared", "-fPIC", RACERS, "-o", "program"]
    shmprof("cc", "--coverage", "--no-map", CLANG, *arguments)
    before, rewritten = Path("program").read_bytes(), lanes._rewritten
    monkeypatch.setattr(lanes, "_rewritten", lambda *given: b"\xcc" + rewritten(*given)[1:])
    record = lanes.add_lanes(require_binary("program"), Linked.LLVM_IS_EXACT)
    assert "failed its check" in record.obstacle
    assert (Path("program").read_bytes(), os.listdir()) == (before, ["program"])


def test_flags_give_atomics_and_say_so(daemon, start, compiler):
    cflags, libs = (
        shmprof("flags", which, "--threads", "--compiler", compiler) for which in ("cflags", "libs")
    )
    assert (cflags.stderr, "flags cannot give threads lanes" in libs.stderr) == ("", True)
    words = [
        "-fprofile-generate",
        *["-ftest-coverage"] * (compiler != CLANG),
        "-O1",
        "-DCREW",
        "-w",
    ]
    words += [*cflags.stdout.split(), PROGRAMS / "driver.c", *libs.stdout.split()]
    run(compiler, *words, "-o", "program")
    start("./program", env=daemon.env).do("dispatching 4 200000")
    assert daemon.targets() == [("handler", 1_600_000), ("setup", 800_000)]
    assert "warning" not in shmprof("show", env=daemon.env).stdout


def test_the_option_may_come_first_and_not_after_the_compiler():
    shmprof("cc", "--threads", CLANG, "-fprofile-instr-generate", "-Werror", RACERS, "-o", "a")
    assert has_only_lanes("a")
    assert "shmprof cc --threads COMPILER" in error_of("cc", "--coverage", CLANG, "--threads")
    assert "shmprof cargo --threads build" in error_of("cargo", "build", "--threads")


@pytest.fixture
def crate(here):
    Path("src").mkdir()
    shutil.copy(PROGRAMS / "threaded.rs", "src/main.rs")
    Path("Cargo.toml").write_text(
        '[package]\nname = "threaded"\nedition = "2021"\nversion = "0.1.0"\n'
    )


@pytest.mark.wide
@pytest.mark.parametrize(
    ("mode", "flags"),
    [
        ("--coverage", ""),
        ("--pgo", "-Copt-level=3"),
        pytest.param(
            "--coverage", "-Copt-level=3 -Ctarget-feature=+crt-static", marks=pytest.mark.wide
        ),
        pytest.param(
            "--coverage",
            "-Copt-level=3 -Clto -Cembed-bitcode -Cstrip=symbols",
            marks=pytest.mark.wide,
        ),
        *(
            pytest.param("--coverage", f"-Clink-arg=-fuse-ld={linker}", marks=pytest.mark.wide)
            for linker in ("bfd", "gold", "mold")
        ),
    ],
)
def test_a_rust_program_gives_the_atomic_counts_live_and_after_a_kill(
    daemon, start, build, crate, mode, flags
):
    """A change of the option alone has to rebuild, and must not change any function's name."""
    program = "target/debug/threaded"
    atomic = {"RUSTFLAGS": f"{flags} -Cllvm-args=-instrprof-atomic-counter-update-all"}
    shmprof("cargo", mode, "build", env=atomic)
    output, expected = run_stock(program, directory=".")
    assert increments_in(program)[0] == 0
    shmprof("cargo", mode, "--threads", "build", env=atomic)
    assert increments_in(program)[0] > 0
    if "crt-static" in flags:
        assert run(program, env=daemon.env).stdout == output
    else:
        linger = build("linger.so", "linger.c", "-shared", "-fPIC", mode=None, stock=True)
        process = start(program, env=daemon.env | {"LD_PRELOAD": linger})
        assert (process.answer(), process.answer()) == (int(output), 0)
        assert own(export_profdata("live", "--strict", env=daemon.env)) == own(*expected)
        process.kill()
    assert own(export_profdata("ended", "--strict", env=daemon.env)) == own(*expected)


def own(*profiles):
    """Which thread frees what they share, in the standard library's code, is a matter of timing."""
    shared = ("4sync", "6thread", "drop_in_place")
    counters = counters_in(*profiles).items()
    return {key: one for key, one in counters if not any(word in key[0] for word in shared)}
