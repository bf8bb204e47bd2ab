"""The flags that instrument a program and link it with libshmprof."""

import os

NATIVE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "native")
INCLUDE = os.path.join(NATIVE, "include")
LIBRARY_NAME = "libshmprof.o"
GCOV_NAME = "libshmprof-gcov.o"
LTO_TAIL_NAME = "shmprof-tail.o"

CLANG_MODES = {
    "--coverage": ["-fprofile-instr-generate", "-fcoverage-mapping"],
    "--pgo": ["-fprofile-generate"],
}
# The .gcno files of -ftest-coverage have the functions' names and flow graphs.
GCC_MODES = {"--coverage": ["--coverage"], "--pgo": ["-fprofile-generate", "-ftest-coverage"]}
RUSTC_MODES = {"--coverage": ["-Cinstrument-coverage"], "--pgo": ["-Cprofile-generate"]}

_WRAPPED = (
    "initialize",
    "register_write_file_atexit",
    "write_file",
    "dump",
    "reset_counters",
    "set_filename",
    "merge_from_buffer",
    "instrument_target",
    "instrument_memop",
    "set_timestamp",
)

# Our object comes last, when the archives that it needs have been searched already: the stock file
# writer, which nothing else pulls in once `initialize` is wrapped, and glibc's libc_nonshared.a.
_NEEDED = ("__llvm_profile_get_filename", "atexit", "pthread_atfork")

LINKER_OPTIONS = "-Wl," + ",".join(
    [f"--wrap=__llvm_profile_{name}" for name in _WRAPPED] + [f"-u,{name}" for name in _NEEDED]
)
BUILD_ID_OPTION = "-Wl,--build-id"

_GCOV_WRAPPED = (
    "init",
    "exit",
    "dump",
    "reset",
    "reset_int",
    "topn_values_profiler",
    "topn_values_profiler_atomic",
    "indirect_call_profiler_v4",
    "indirect_call_profiler_v4_atomic",
)
# libgcov calls pthread_mutex_init in a forked child through a weak reference, so without -u a
# static program's children crash.
GCOV_LINKER_OPTIONS = "-Wl," + ",".join(
    [f"--wrap=__gcov_{name}" for name in _GCOV_WRAPPED] + ["-u,pthread_mutex_init"]
)
# It gives each array of counters a section, by which the linker gathers them.
GCOV_COMPILE_OPTION = "-fdata-sections"


def split_mode(arguments: list[str]) -> tuple[str | None, list[str]]:
    """Take a leading --coverage or --pgo off a wrapper's arguments."""
    if arguments and arguments[0] in CLANG_MODES:
        return arguments[0], arguments[1:]
    return None, arguments
