"""The flags that instrument a program and link it with libshmprof."""

import os

NATIVE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "native")
INCLUDE = os.path.join(NATIVE, "include")
LIBRARY_NAME = "libshmprof.o"
GCOV_NAME = "libshmprof-gcov.o"
CLANG_GCOV_NAME = "libshmprof-clang-gcov.o"
STARTER_NAME = "libshmprof-starter.o"
EXPORTED_STARTER_NAME = "libshmprof-exported-starter.o"
C11_STARTER_NAME = "libshmprof-c11-starter.o"
EXACT_NAME = "libshmprof-exact.o"
SPARE_NAME = "libshmprof-spare.o"
WRITABLE_SPARE_NAME = "libshmprof-writable-spare.o"
LTO_TAIL_NAME = "shmprof-tail.o"

CLANG_MODES = {
    "--coverage": ["-fprofile-instr-generate", "-fcoverage-mapping"],
    "--pgo": ["-fprofile-generate"],
}
# The .gcno files of -ftest-coverage have the functions' names and flow graphs.
GCC_MODES = {"--coverage": ["--coverage"], "--pgo": ["-fprofile-generate", "-ftest-coverage"]}
RUSTC_MODES = {"--coverage": ["-Cinstrument-coverage"], "--pgo": ["-Cprofile-generate"]}

THREADS, NO_MAP = "--threads", "--no-map"
ATOMIC_OPTION = "-fprofile-update=atomic"
# Before LLVM 17, PGO ignores the option above. rustc has no such option.
LLVM_ATOMIC = "-instrprof-atomic-counter-update-all"
# These passes merge the increments of two branches into one through a register, which cannot be
# rewritten for lanes.
LLVM_KEEP_APART = ["-sink-common-insts=false", "-hoist-common-insts=false"]
# The table by which the rewriter finds the functions of a stripped binary.
UNWIND_TABLE_OPTION = "-Wl,--eh-frame-hdr"

_WRAPPED = (
    "initialize",
    "register_write_file_atexit",
    "write_file",
    "write_buffer",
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

EXPORTED_STARTER_OPTIONS = "-Wl,--wrap=dlsym"
C11_STARTER_OPTIONS = "-Wl,--wrap=thrd_create,-u,thrd_create"
# libc.a may have been searched already. The thread of SHMPROF_RETRY refers weakly to the last two.
_NEEDED_BY_STARTER = (
    "pthread_create",
    "pthread_mutexattr_init",
    "pthread_mutexattr_setrobust",
    "pthread_mutex_init",
    "pthread_mutex_lock",
    "pthread_mutex_trylock",
    "pthread_mutex_unlock",
    "pthread_mutex_consistent",
    "pthread_key_create",
    "pthread_setspecific",
)
STARTER_OPTIONS = "-Wl," + ",".join(
    ["--wrap=pthread_create", *(f"-u,{name}" for name in _NEEDED_BY_STARTER)]
)
# Before 2.34, glibc has what the starter needs in libraries of their own.
STARTER_LIBRARIES = ["-ldl", "-lpthread"]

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
# A library must take these from libgcov before it meets them in another library. If it imported
# them, a later link would bind that reference to our hidden wrapper, which bfd refuses.
OWN_LIBGCOV_OPTIONS = "-Wl," + ",".join(f"-u,__gcov_{name}" for name in _GCOV_WRAPPED)
_CLANG_GCOV_WRAPPED = (
    "gcov_init",
    "gcda_start_file",
    "gcda_emit_function",
    "gcda_emit_arcs",
    "gcda_summary_info",
    "gcda_end_file",
)
CLANG_GCOV_LINKER_OPTIONS = "-Wl," + ",".join(
    [f"--wrap=llvm_{name}" for name in _CLANG_GCOV_WRAPPED] + ["-u,llvm_gcov_init"]
)
# It gives each array of counters a section, by which the linker gathers them.
GCOV_COMPILE_OPTION = "-fdata-sections"
# It lets the link tell whether functions may have been inlined before they got counters.
GCC_RECORD_OPTION = "-frecord-gcc-switches"


def clang_gcov_options(target: str | None) -> list[str]:
    """For Arm, clang would also merge the arrays of counters with other variables."""
    is_arm = (target or os.uname().machine).startswith(("aarch64", "arm64"))
    return [GCOV_COMPILE_OPTION, *["-mno-global-merge"] * is_arm]


def llvm_thread_options(is_context_sensitive: bool) -> list[str]:
    """Context-sensitive PGO counts optimised code, which must be the same in the final build."""
    return [LLVM_ATOMIC] if is_context_sensitive else [LLVM_ATOMIC, *LLVM_KEEP_APART]


class Options:
    """What a wrapper is asked for. `rest` is the wrapped command."""

    ALL = (*CLANG_MODES, THREADS, NO_MAP)

    def __init__(self, arguments: list[str]) -> None:
        self.mode: str | None = None
        self.words: list[str] = []
        for word in arguments:
            if word not in self.ALL or word in self.words or (self.mode and word in CLANG_MODES):
                break
            self.mode = word if word in CLANG_MODES else self.mode
            self.words.append(word)
        self.threads, self.with_map = THREADS in self.words, NO_MAP not in self.words
        self.rest = arguments[len(self.words) :]
