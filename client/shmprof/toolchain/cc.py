"""`shmprof cc`: a C or C++ compiler whose profiled binaries can attach."""

import os

from shmprof.protocol.errors import ShmprofError
from shmprof.toolchain import flags
from shmprof.toolchain.execute import become, call
from shmprof.toolchain.invocation import Invocation


def run_compiler(mode: str | None, command: list[str]) -> int:
    if "--pgo" in command:
        raise ShmprofError("--pgo is not the compiler's", "Type `shmprof cc --pgo COMPILER ...`.")
    invocation = Invocation(command)
    has_counters = mode or invocation.is_profiled or invocation.is_gcov or invocation.names_libgcov
    is_gcc = bool(has_counters) and invocation.is_gcc
    if mode or is_gcc:
        command = [*invocation.compiler, *_with_flags(invocation.arguments, mode, is_gcc)]
        invocation = Invocation(command)
    if not is_gcc:
        _refuse_what_cannot_attach(invocation)

    # Through the environment, so that no compiler warns of an unused flag.
    for variable in ("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"):
        os.environ[variable] = ":".join(filter(None, [os.environ.get(variable), flags.INCLUDE]))
    has_gcov = is_gcc or invocation.names_libgcov
    if invocation.links and (has_gcov or invocation.is_profiled):
        return _link(invocation, has_gcov)
    return become(command)


def _with_flags(arguments: list[str], mode: str | None, is_gcc: bool) -> list[str]:
    if is_gcc:
        return [*flags.GCC_MODES.get(mode or "", []), *arguments, flags.GCOV_COMPILE_OPTION]
    added = flags.CLANG_MODES[mode or ""]
    return ["--start-no-unused-arguments", *added, "--end-no-unused-arguments", *arguments]


def _refuse_what_cannot_attach(invocation: Invocation) -> None:
    if invocation.is_gcov and not invocation.is_profiled:
        raise ShmprofError(
            "clang's own --coverage and -fprofile-arcs make gcov counters, which cannot attach",
            "Remove that flag, and put ours first: `shmprof cc --coverage clang ...`.",
        )
    for option in invocation.options:
        if option == "-fprofile-continuous" or (option.startswith("-fprofile-") and "%c" in option):
            raise ShmprofError(
                f"{option} turns on continuous mode, which counts in a file and cannot attach",
                "Remove it: an attached program keeps its counts without it.",
            )


def _link(invocation: Invocation, has_gcov: bool) -> int:
    from shmprof.toolchain.library import find_lto_tail
    from shmprof.toolchain.linking import additions
    from shmprof.toolchain.padding import is_unpadded, require_padding

    # libtool copies the objects that it saw in one link into the next.
    ours = (flags.LIBRARY_NAME, flags.GCOV_NAME, flags.LTO_TAIL_NAME)
    repeated = {name for name in invocation.inputs if os.path.basename(name) in ours}
    arguments = [word for word in invocation.arguments if word not in repeated]
    first, last = additions(invocation, has_gcov)
    command = [*invocation.compiler, *first, *arguments]
    # -Xlinker keeps an earlier -x from applying to our objects.
    for word in last:
        command += [word] if word.startswith("-") else ["-Xlinker", word]

    def link_with_tail() -> int:
        return call([*command, "-Xlinker", find_lto_tail(invocation.target_compiler)])

    if invocation.enables("lto") and not invocation.is_gcc:
        status = link_with_tail()
    else:
        status = call(command)
        # lld takes bitcode without being told so by -flto.
        if status == 0 and is_unpadded(invocation.output) and _may_have_bitcode(invocation):
            status = link_with_tail()
    if status == 0:
        require_padding(invocation.output)
    return status


def _may_have_bitcode(invocation: Invocation) -> bool:
    linker = invocation.value("--ld-path=") or invocation.value("-fuse-ld=") or ""
    return "lld" in linker and "-" not in invocation.inputs
