"""Linking so that the result can attach."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from shmprof.elf.binary import Binary, inspect_binary
from shmprof.protocol.toolchains import GCC
from shmprof.toolchain import flags
from shmprof.toolchain.execute import call, output_of, warn
from shmprof.toolchain.invocation import Invocation
from shmprof.toolchain.library import OBJECTS, SOURCES, find_library, find_lto_tail
from shmprof.toolchain.maps import Mapper, lacks_spare_header, spare_objects
from shmprof.toolchain.padding import require_padding
from shmprof.toolchain.readiness import find_cautions, find_unknown_format
from shmprof.toolchain.threads import (
    Output,
    finish,
    has_wrong_starter,
    intercepts_threads,
    load_readers,
    starter_words,
)
from shmprof.toolchain.versions import linker_banner, linker_misfit

# It gets the starter's words and the spare object, and returns its status and what it has made.
_Linker = Callable[[list[str], list[str]], tuple[int, list[Binary]]]


class Gcov(Enum):
    """Whose gcov counters a link has: their directory in formats/gcov, and their sections."""

    GCC = ("linked", ".bss.__gcov*")
    CLANG = ("clang", ".bss.__llvm_gcov_ct*")


def additions(invocation: Invocation, gcov: Gcov | None) -> tuple[list[str], list[str]]:
    """The words that go before the user's, whose own choices then win, and those that go last."""
    compiler, target = invocation.target_compiler, invocation.target
    first, last = gcov_words(invocation, target) if gcov == Gcov.GCC else ([], [])
    if gcov == Gcov.CLANG:
        ours = find_library(compiler, target, flags.CLANG_GCOV_NAME)
        first, last = _gathering_options(invocation, gcov), [flags.CLANG_GCOV_LINKER_OPTIONS, ours]
    library = find_library(compiler, target)
    return [flags.BUILD_ID_OPTION, *first], [flags.LINKER_OPTIONS, library, *last]


def gcov_words(invocation: Invocation, target: str | None) -> tuple[list[str], list[str]]:
    """The part of the additions that GCC's counters need."""
    _require_known_gcc(invocation)
    ours = find_library(invocation.target_compiler, target, flags.GCOV_NAME)
    libgcov = [name for name in invocation.inputs if name.endswith("libgcov.a")] or ["-lgcov"]
    first = _gathering_options(invocation, Gcov.GCC)
    first += [flags.OWN_LIBGCOV_OPTIONS, *libgcov] if _is_library(invocation) else []
    return first, [flags.GCOV_LINKER_OPTIONS, ours, *libgcov]


def _is_library(invocation: Invocation) -> bool:
    return bool(
        {*invocation.options, *invocation.for_linker} & {"-shared", "--shared", "-Bshareable"}
    )


@dataclass(frozen=True)
class Link:
    """The steps that a C compiler's link and rustc's have in common."""

    compiler: list[str]
    target: str | None
    options: flags.Options
    mapper: Mapper
    expects_atomics: bool
    linker: list[str] | None = None  # the compiler with the options that choose its linker

    def run(self, linker: _Linker, output: Output, spares: list[str]) -> int:
        """It links again if the result shows that `output` or the first of `spares` was wrong."""
        threads, spares = self.options.threads, spares if self.options.with_map else []

        def attempt() -> tuple[int, list[Binary]]:
            starter = starter_words(output, threads, self.compiler, self.target)
            spare = [find_library(self.compiler, self.target, name) for name in spares[:1]]
            return linker(starter, spare)

        status, binaries = attempt()
        if misfit := linker_misfit(self.linker or self.compiler):
            warn(misfit)
        if any(has_wrong_starter(binary, output, threads) for binary in binaries):
            output = Output.UNKNOWN
            status, binaries = attempt()
        if spares[1:] and any(map(lacks_spare_header, binaries)):
            spares = spares[1:]
            status, binaries = attempt()
        for binary in binaries:
            if unknown := find_unknown_format(binary):
                warn(unknown)
                continue
            for caution in find_cautions(binary):
                warn(caution)
            require_padding(binary, has_old_linker=bool(misfit))
            finish(binary, output, threads, self.expects_atomics)
            if spares:
                self.mapper.add_maps(binary)
        return status


def while_linking(compiler: list[str], threads: bool) -> None:
    """The steps after a link need these, and they can be had while it runs."""
    load_readers(threads)
    linker_banner(tuple(compiler))


def link(invocation: Invocation, gcov: Gcov | None, options: flags.Options) -> int:
    mapper = Mapper(invocation.objects, invocation.prefix_maps, time.time())
    first, last = additions(invocation, gcov)
    first += [flags.UNWIND_TABLE_OPTION] if options.threads else []
    has_libc = {"-nostdlib", "-nodefaultlibs", "-nolibc"}.isdisjoint(invocation.options)

    def linker(starter: list[str], spare: list[str]) -> tuple[int, list[Binary]]:
        libraries = flags.STARTER_LIBRARIES if starter and has_libc else []
        words = last + starter + libraries + spare
        status, binary = _call_linker(invocation, first, words, options.threads)
        return status, [binary] if binary else []

    spares = spare_objects(invocation.options)
    spares = spares[:1] if "-" in invocation.inputs else spares  # that can be read only once
    is_atomic = invocation.value("-fprofile-update=") == "atomic"
    steps = Link(invocation.target_compiler, invocation.target, options, mapper, is_atomic)
    return steps.run(linker, _output_of(invocation, options.threads), spares)


def _call_linker(
    invocation: Invocation, first: list[str], last: list[str], threads: bool
) -> tuple[int, Binary | None]:
    # libtool copies the objects that it saw in one link into the next.
    ours = (*OBJECTS, flags.LTO_TAIL_NAME)
    repeated = {name for name in invocation.inputs if os.path.basename(name) in ours}
    arguments = [word for word in invocation.with_early_scripts if word not in repeated]
    command = [*invocation.compiler, *first, *arguments]
    # -Xlinker keeps an earlier -x from applying to our objects.
    for word in last:
        command += [word] if word.startswith("-") else ["-Xlinker", word]

    def attempt(with_tail: bool) -> tuple[int, Binary | None]:
        tail = ["-Xlinker", find_lto_tail(invocation.target_compiler)] if with_tail else []
        status = call(command + tail, lambda: while_linking(invocation.target_compiler, threads))
        return status, None if status else inspect_binary(invocation.output)

    is_lto = invocation.enables("lto") and not invocation.is_gcc
    status, binary = attempt(is_lto)
    # lld takes bitcode without being told so by -flto.
    if binary and not (is_lto or binary.is_padded) and _may_have_bitcode(invocation):
        return attempt(with_tail=True)
    return status, binary


def _may_have_bitcode(invocation: Invocation) -> bool:
    linker = invocation.value("--ld-path=") or invocation.value("-fuse-ld=") or ""
    return "lld" in linker and "-" not in invocation.inputs


def _output_of(invocation: Invocation, threads: bool) -> Output:
    if intercepts_threads(invocation.sanitizers):
        return Output.SANITIZED
    if _is_library(invocation):
        return Output.LIBRARY
    if re.search(r"-wrap[= ]pthread_create\b", " ".join(invocation.for_linker)):
        return Output.OWN_STARTER
    if not {"-static", "--static", "-static-pie"}.isdisjoint(invocation.options):
        return Output.STATIC
    # mold would take our weak definition before one in an archive.
    is_in_archive = threads and any(map(_defines_pthread_create, invocation.archives))
    return Output.OWN_STARTER if is_in_archive else Output.DYNAMIC


def _defines_pthread_create(archive: str) -> bool:
    """An archive starts with the index of its symbols, whose size is in its first header."""
    with open(archive, "rb") as file:
        size = file.read(68)[56:66].strip()
        return size.isdigit() and b"\0pthread_create\0" in b"\0" + _names_in(file.read(int(size)))


def _names_in(index: bytes) -> bytes:
    return index[4 + 4 * int.from_bytes(index[:4], "big") :]


def _require_known_gcc(invocation: Invocation) -> None:
    program = invocation.compiler[-1]
    if not invocation.is_gcc:
        return
    major = output_of([program, "-dumpversion"])[1].strip().partition(b".")[0]
    if major.isdigit() and (misfit := GCC.misfit((int(major),), f"{program} is")):
        raise misfit


def _gathering_options(invocation: Invocation, gcov: Gcov) -> list[str]:
    """Each linker has its own way to sort sections."""
    banner = linker_banner(tuple(invocation.target_compiler))
    directory, pattern = gcov.value
    sections = os.path.join(SOURCES, "formats", "gcov", directory, "sections")
    if banner.startswith(b"mold"):
        return [f"-Wl,--unique={pattern}"]
    if banner.startswith(b"GNU gold"):
        return ["-Xlinker", f"--section-ordering-file={sections}.order"]
    return ["-Xlinker", f"--script={sections}.ld"]
