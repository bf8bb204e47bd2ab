"""
`shmprof cc`: a C or C++ compiler whose profiled binaries can attach.

The compiler instruments the program as usual. The link adds libshmprof.o after all other objects,
which also pads the counters to whole pages: 64 KB for aarch64, so that one binary suits every page
size. Inputs and options may also come from response files, linker scripts, -specs, --config, or a
script that stands for the compiler. So a link that turns out to have counters is done again.
"""

import os

from shmprof.protocol.errors import ShmprofError
from shmprof.toolchain import flags
from shmprof.toolchain.execute import become, call, file_has
from shmprof.toolchain.invocation import Invocation

_LLVM_COUNTERS, _LIBGCOV_MESSAGE = b"__llvm_prf_cnts", b"libgcov profiling error:"
_CLANG_GCOV_MESSAGE = b"cannot merge previous GCDA"


def run_compiler(options: flags.Options) -> int:
    mode, threads, command = options.mode, options.threads, options.rest
    for late in {"--pgo", flags.THREADS, flags.NO_MAP} & {*Invocation(command).options}:
        raise ShmprofError(
            f"{late} is not the compiler's", f"Type `shmprof cc {late} COMPILER ...`."
        )
    invocation = Invocation(command)
    has_counters = mode or invocation.is_profiled or invocation.is_gcov or invocation.names_libgcov
    has_counters = has_counters or invocation.has_hidden_counters
    is_gcc = bool(has_counters) and invocation.is_gcc
    if mode or is_gcc:
        command = [*invocation.compiler, *_with_flags(invocation.arguments, mode, is_gcc)]
        invocation = Invocation(command)
    is_clang_gcov = invocation.is_gcov and not (is_gcc or invocation.is_profiled)
    if is_clang_gcov:
        command = [*command, *_quietly(flags.clang_gcov_options(invocation.target))]
        invocation = Invocation(command)
    if threads and has_counters:
        command += _thread_flags(invocation, is_gcc)
        invocation = Invocation(command)
    if not is_gcc:
        _refuse_what_cannot_attach(invocation)

    # Through the environment, so that no compiler warns of an unused flag.
    for variable in ("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"):
        os.environ[variable] = ":".join(filter(None, [os.environ.get(variable), flags.INCLUDE]))
    has_gcov = is_gcc or is_clang_gcov or invocation.names_libgcov
    if not invocation.links:
        return become(command)
    if not (has_gcov or invocation.is_profiled):
        # A profile runtime can come in unseen: by a linker script, or inside another library.
        if (status := call(command)) or "-" in invocation.inputs:
            return status
        has_gcov = file_has(invocation.output, _LIBGCOV_MESSAGE, _CLANG_GCOV_MESSAGE)
        if not _lacks_library(invocation.output, has_gcov):
            return 0
        is_clang_gcov = not file_has(invocation.output, _LIBGCOV_MESSAGE)
    from shmprof.toolchain.linking import Gcov, link  # which a compile does without

    gcov = (Gcov.CLANG if is_clang_gcov else Gcov.GCC) if has_gcov else None
    return link(invocation, gcov, options)


def _lacks_library(path: str, has_gcov: bool) -> bool:
    """The search for a name spares most plain links the slower reading of their sections."""
    if not (has_gcov or file_has(path, _LLVM_COUNTERS)):
        return False
    from shmprof.elf.binary import inspect_binary

    binary = inspect_binary(path)
    return bool(binary and not binary.has_library and (has_gcov or binary.has_counters))


def _with_flags(arguments: list[str], mode: str | None, is_gcc: bool) -> list[str]:
    if is_gcc:
        added = [*flags.GCC_MODES.get(mode or "", []), flags.GCC_RECORD_OPTION]
        return [*added, *arguments, flags.GCOV_COMPILE_OPTION]
    return [*_quietly(flags.CLANG_MODES[mode or ""]), *arguments]


def _quietly(added: list[str]) -> list[str]:
    """clang would warn of a flag that one step of a build has no use for."""
    return ["--start-no-unused-arguments", *added, "--end-no-unused-arguments"]


def _thread_flags(invocation: Invocation, is_gcc: bool) -> list[str]:
    """They go last, so that the build's own -fprofile-update does not undo them."""
    if is_gcc:
        return [flags.ATOMIC_OPTION]
    options = flags.llvm_thread_options(invocation.enables("cs-profile-generate"))
    given = {word.partition("=")[0] for word in invocation.arguments}  # clang 14 refuses a repeat
    missing = [one for one in options if one.partition("=")[0] not in given]
    added = [flags.ATOMIC_OPTION, *(word for one in missing for word in ("-mllvm", one))]
    if invocation.links and invocation.enables("lto"):
        added += [f"-Wl,-plugin-opt={one}" for one in options]
    return _quietly(added)


def _refuse_what_cannot_attach(invocation: Invocation) -> None:
    for option in invocation.options:
        if option == "-fprofile-continuous" or (option.startswith("-fprofile-") and "%c" in option):
            raise ShmprofError(
                f"{option} turns on continuous mode, which counts in a file and cannot attach",
                "Remove it: an attached program keeps its counts without it.",
            )
