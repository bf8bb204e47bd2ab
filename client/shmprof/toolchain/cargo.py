"""
`shmprof cargo`, and the wrapper `shmprof-rustc` that it has cargo call.

RUSTFLAGS would replace the flags in .cargo/config.toml, break on spaces, and instrument build
scripts and procedural macros. A wrapper does none of that.
"""

import glob
import itertools
import os
import sys
import time

from shmprof.protocol.errors import ShmprofError
from shmprof.toolchain import flags
from shmprof.toolchain.execute import become, call, file_has, output_of

_OPTIONS_VARIABLE = "SHMPROF_CARGO_OPTIONS"
_BUILDING = ("build", "test", "run", "bench", "install")
_SUFFIXES = {"bin": "", "cdylib": ".so", "dylib": ".so"}
# This puts libgcov before libc, which it needs, and before LLVM's runtime, which has three of its
# symbols too. No object has asked for them by then.
_EARLY_LIBGCOV = ["-lgcov"] + [
    f"-Clink-arg=-Wl,-u,__gcov_{name}" for name in ("init", "dump", "reset", "fork")
]


def _own_words(command: str, words: list[str]) -> list[str]:
    """`cargo run` passes on all from the first operand, which any word but an option may be."""
    own = itertools.takewhile(lambda word: word != "--", words)
    return list(itertools.takewhile(lambda word: command != "run" or word.startswith("-"), own))


def run_cargo(options: flags.Options) -> int:
    arguments = options.rest
    own = _own_words(arguments[0], arguments[1:])
    if arguments[0] in _BUILDING and (late := {*options.ALL} & {*own}):
        example = f"shmprof cargo {min(late)} {arguments[0]}"
        raise ShmprofError(f"{min(late)} is not cargo's", f"Type `{example} ...`.")
    wrapper = _find_wrapper()
    os.environ[_OPTIONS_VARIABLE] = " ".join(options.words)
    # Coverage is for the workspace's own crates, and PGO for all. A cache around the wrapper would
    # not see the flags that it adds, so an outer wrapper is switched off.
    if options.mode == "--coverage":
        os.environ |= {"RUSTC_WORKSPACE_WRAPPER": wrapper, "RUSTC_WRAPPER": ""}
    else:
        os.environ["RUSTC_WRAPPER"] = wrapper
    os.environ["CARGO_CACHE_RUSTC_INFO"] = "0"
    return become([os.environ.get("CARGO") or "cargo", *arguments])


def _find_wrapper() -> str:
    import shutil

    beside = [os.path.dirname(os.path.realpath(sys.argv[0])), os.path.dirname(sys.executable)]
    wrapper = shutil.which("shmprof-rustc", path=os.pathsep.join(beside + os.get_exec_path()))
    if wrapper is None:
        raise ShmprofError("shmprof-rustc is not installed", "Install shmprof again.")
    return os.path.abspath(wrapper)


class _Rustc:
    """A rustc command line. Codegen options are looked up as `-C name`."""

    def __init__(self, command: list[str]) -> None:
        self.options: list[tuple[str, str]] = []
        words = _expand(command[1:])
        for word, following in zip(words, [*words[1:], ""], strict=False):
            if word.startswith("-C") or word == "--codegen":
                name, _, value = (following if word in ("-C", "--codegen") else word[2:]).partition(
                    "="
                )
                self.options.append((f"-C {name.replace('_', '-')}", value))
            elif word.startswith("-"):
                name, equals, value = word.partition("=")
                self.options.append((name, value if equals else following))

    def all(self, name: str) -> list[str]:
        return [value for option, value in self.options if option == name]

    def last(self, name: str) -> str | None:
        return next(reversed(self.all(name)), None)

    @property
    def crate_types(self) -> list[str]:
        given = [kind for value in self.all("--crate-type") for kind in value.split(",")]
        return ["bin"] if self.all("--test") or not given else given

    @property
    def runs_in_the_build(self) -> bool:
        name = self.last("--crate-name") or ""
        is_macro = "proc-macro" in self.crate_types
        return is_macro or name.startswith("build_script_") or bool(self.all("--print"))

    @property
    def is_profiled(self) -> bool:
        coverage = self.last("-C instrument-coverage")
        return coverage not in (None, "n", "no", "off", "false") or bool(
            self.all("-C profile-generate")
        )

    @property
    def is_static(self) -> bool:
        features = [one for value in self.all("-C target-feature") for one in value.split(",")]
        chosen = [one for one in features if one.endswith("crt-static")]
        return chosen[-1].startswith("+") if chosen else "musl" in (self.last("--target") or "")

    @property
    def sanitizers(self) -> list[str]:
        unstable = [f"-Z{value}" for value in self.all("-Z")]
        spaced = [one.partition("=")[2] for one in unstable if one.startswith("-Zsanitizer=")]
        return spaced + self.all("-Zsanitizer")

    @property
    def native_archives(self) -> list[str]:
        """Those that build scripts have made, also for the crates that this one depends on."""
        given = (one.removeprefix("native=").removeprefix("all=") for one in self.all("-L"))
        own = (one for one in given if not one.startswith(("/usr/lib", "/lib")))
        patterns = (os.path.join(glob.escape(one), "*.a") for one in own)
        return [path for pattern in patterns for path in glob.glob(pattern)]

    @property
    def has_gcov(self) -> bool:
        """Whether one of those archives has GCC's counters."""
        return any(file_has(one, b"\0__gcov_init\0") for one in self.native_archives)

    @property
    def link_words(self) -> list[str]:
        return [*self.all("-C link-arg"), *" ".join(self.all("-C link-args")).split()]

    @property
    def linked_outputs(self) -> list[str]:
        if not any("link" in value.split(",") for value in self.all("--emit") or ["link"]):
            return []
        stem = (self.last("--crate-name") or "") + (self.last("-C extra-filename") or "")
        names = [
            f"{'' if kind == 'bin' else 'lib'}{stem}{_SUFFIXES[kind]}"
            for kind in self.crate_types
            if kind in _SUFFIXES
        ]
        directory = self.last("--out-dir") or ""
        return [self.last("-o") or os.path.join(directory, name) for name in names]


def _expand(arguments: list[str]) -> list[str]:
    words = []
    for argument in arguments:
        if argument.startswith("@") and os.path.isfile(argument[1:]):
            with open(argument[1:], errors="surrogateescape") as file:
                words += file.read().splitlines()
        else:
            words.append(argument)
    return words


def run_rustc(command: list[str]) -> int:
    options = flags.Options(os.environ.get(_OPTIONS_VARIABLE, "").split())
    mode, threads = options.mode, options.threads
    if command[-1] == "-vV":
        return _report_version(command, options)
    rustc = _Rustc(command)
    if not rustc.all("--crate-name"):
        return become(command)
    if rustc.runs_in_the_build:
        has_gcov = rustc.has_gcov
        return become([*command, *_EARLY_LIBGCOV, "-Clink-arg=-lgcov"] if has_gcov else command)
    if mode in flags.RUSTC_MODES:
        command = [*command, *flags.RUSTC_MODES[mode]]
        rustc = _Rustc(command)
    if threads and rustc.is_profiled:
        command = [*command, *(f"-Cllvm-args={one}" for one in flags.llvm_thread_options(False))]
    if rustc.linked_outputs and ((has_gcov := rustc.has_gcov) or rustc.is_profiled):
        return _link(command, rustc, options, has_gcov)
    return become(command)


def _report_version(command: list[str], options: flags.Options) -> int:
    """
    cargo rebuilds when this text changes, and would otherwise not notice a change of mode. It also
    hashes the text's lines into every symbol, and a PGO profile fits only a build with the same
    symbols. So where a plain cargo build may use the profile, only the lines' endings differ.
    """
    from shmprof.toolchain.library import source_digest

    endings = {"--pgo": b"", None: b"\r\n"}
    line = f"shmprof: {options.mode} {options.with_map} {source_digest()[:16]}"
    ending = endings.get(options.mode, f"\n{line}\n".encode())
    status, text = output_of(command)
    text = text.replace(b"\n", b"\r\n", 1) if options.threads else text
    sys.stdout.buffer.write(text.removesuffix(b"\n") + ending)
    return status


def _link(command: list[str], rustc: _Rustc, options: flags.Options, has_gcov: bool) -> int:
    from shmprof.elf.binary import Binary, inspect_binary
    from shmprof.toolchain.invocation import Invocation
    from shmprof.toolchain.library import find_library, find_lto_tail
    from shmprof.toolchain.linking import Link, gcov_words, while_linking
    from shmprof.toolchain.maps import Mapper, spare_objects
    from shmprof.toolchain.threads import Output, intercepts_threads

    target, driver = rustc.last("--target"), rustc.last("-C linker") or "cc"
    compiler = [driver, f"--target={target}"] if target and "clang" in driver else [driver]
    chosen = Invocation([*compiler, *rustc.link_words]).target_compiler
    added = [flags.LINKER_OPTIONS, find_library(compiler, target)]
    if has_gcov:
        first, last = gcov_words(Invocation([*compiler, *rustc.link_words]), target)
        command, added = [*command, *_EARLY_LIBGCOV], [*added, *first, *last]
    if rustc.last("-C linker-plugin-lto") not in (None, "n", "no", "off", "false"):
        added.append(find_lto_tail(compiler))
    if not any("--build-id" in value for _, value in rustc.options):
        added.append(flags.BUILD_ID_OPTION)
    added += [flags.UNWIND_TABLE_OPTION] if options.threads else []
    output = Output.STATIC if rustc.is_static else Output.DYNAMIC
    if intercepts_threads(rustc.sanitizers):
        output = Output.SANITIZED
    elif rustc.crate_types != ["bin"]:
        output = Output.LIBRARY

    def linker(starter: list[str], spare: list[str]) -> tuple[int, list[Binary]]:
        words = (f"-Clink-arg={one}" for one in added + starter + spare)
        status = call([*command, *words], lambda: while_linking(chosen, options.threads))
        outputs = [] if status else rustc.linked_outputs
        return status, list(filter(None, map(inspect_binary, outputs)))

    crates = [one.partition("=")[2] for one in rustc.all("--extern") if one.endswith(".rlib")]
    mapper = Mapper(rustc.native_archives + crates, rustc.all("--remap-path-prefix"), time.time())
    is_atomic = not rustc.all("-C profile-generate")
    steps = Link(compiler, target, options, mapper, is_atomic, chosen)
    return steps.run(linker, output, spare_objects(rustc.link_words))
