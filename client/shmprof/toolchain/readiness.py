"""Why a binary cannot attach, as far as its file shows."""

from shmprof.elf.binary import Binary
from shmprof.elf.gcc_binary import gcov_marks, has_clang_gcov, stray_functions
from shmprof.elf.makers import clashing_compilers, llvm_compilers_of, raw_version_of
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.toolchains import CLANG, RAW_VERSIONS, RUSTC
from shmprof.toolchain.clients import program_of


def is_instrumented(binary: Binary) -> bool:
    if binary.has_counters or ((program := program_of(binary)) and program.has_counters()):
        return True
    return bool(gcov_marks(binary) or stray_functions(binary))


def find_obstacle(binary: Binary) -> ShmprofError | None:
    rebuild = (
        "Build it with `shmprof cc --coverage COMPILER ...` or `shmprof cargo --coverage ...`."
    )
    if not binary.has_library:
        if program := program_of(binary):
            if program.has_client():
                return None
            rebuild = f"Build it with `{program.wrapper}`."
        problem = "was not linked with shmprof" if is_instrumented(binary) else "has no counters"
        return ShmprofError(f"{binary.path} {problem}", rebuild)
    if unknown := find_unknown_format(binary):
        return unknown
    if not binary.is_padded:
        return ShmprofError(
            f"the counters of {binary.path} are not padded to whole pages",
            "Link it with `shmprof cc`, or put `shmprof flags libs` after all other objects.",
        )
    return find_strays(binary)


def find_unknown_format(binary: Binary) -> ShmprofError | None:
    version = raw_version_of(binary)
    if version is None:
        return None
    if version in RAW_VERSIONS:
        return _mixed_formats(binary, version)
    makers = [one.title(own) for one, own in llvm_compilers_of(binary).items()]
    origin = f", from {' and '.join(makers)}" if makers else ""
    upgrade = "Upgrade shmprof, or build" if version > RAW_VERSIONS[-1] else "Build"
    return ShmprofError(
        f"{binary.path} cannot attach: it has raw profile version {version}{origin}, and this "
        f"shmprof reads {RAW_VERSIONS[0]} to {RAW_VERSIONS[-1]}",
        f"It still runs, and writes its stock .profraw file. {upgrade} it with clang {CLANG.span} "
        f"or rustc {RUSTC.span}.",
    )


def _mixed_formats(binary: Binary, version: int) -> ShmprofError | None:
    if not (compilers := clashing_compilers(binary, version)):
        return None
    return ShmprofError(
        f"the counts of {binary.path} cannot be read: it mixes the profile formats of "
        f"{' and '.join(compilers)}",
        "It still runs. Compile all its instrumented objects with one version of LLVM: "
        "`rustc -vV` shows which one Rust has.",
    )


def find_cautions(binary: Binary) -> list[ShmprofError]:
    """What casts doubt on the counts of a binary that can attach."""
    return [*_untested_compilers(binary), *filter(None, [_two_kinds(binary)])]


def _two_kinds(binary: Binary) -> ShmprofError | None:
    if not (binary.has_counters and binary.has_library and has_clang_gcov(binary)):
        return None
    effect = "so a source file that has both is counted twice"
    effect = effect if gcov_marks(binary) else "and those go to their stock files alone"
    return ShmprofError(
        f"beside LLVM's counters, {binary.path} has those of clang's own --coverage, {effect}",
        "Compile and link with one kind: `shmprof cc --coverage clang`, or `shmprof cc clang "
        "--coverage`.",
    )


def _untested_compilers(binary: Binary) -> list[ShmprofError]:
    """
    The compilers that are newer than those we know, in a binary whose format we do know. An older
    one may have made only objects that have no counters, so that shows in the format alone.
    """
    is_known = raw_version_of(binary) in RAW_VERSIONS or gcov_marks(binary)
    makers = llvm_compilers_of(binary) if is_known else {}
    if (program := program_of(binary)) and program.has_client() and (version := program.version()):
        makers[program.toolchain] = version
    works = "It can attach, since its profile format is known, but its counts are untested."
    newer = ((one, own) for one, own in makers.items() if one.is_newer(own))
    misfits = (one.misfit(own, f"{binary.path} was built by", works) for one, own in newer)
    return list(filter(None, misfits))


def find_strays(binary: Binary) -> ShmprofError | None:
    strays = stray_functions(binary)
    if not strays:
        return None
    more = f" and {len(strays) - 1} more" if len(strays) > 1 else ""
    return ShmprofError(
        f"in {binary.path}, the gcov counters for {strays[0]}{more} lie among other data, "
        "so it could never attach",
        "Compile and link every instrumented object with `shmprof cc`, or add -fdata-sections to "
        "its flags. They must all be from GCC, or all from clang.",
    )
