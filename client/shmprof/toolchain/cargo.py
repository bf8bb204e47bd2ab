"""
`shmprof cargo`, and the wrapper `shmprof-rustc` that it has cargo call.

RUSTFLAGS would replace the flags in .cargo/config.toml, break on spaces, and instrument build
scripts and procedural macros. A wrapper does none of that.
"""

import itertools
import os
import sys

from shmprof.protocol.errors import ShmprofError
from shmprof.toolchain import flags
from shmprof.toolchain.execute import become, call, output_of

_MODE_VARIABLE = "SHMPROF_CARGO_MODE"
_BUILDING = ("build", "test", "run", "bench", "install")
_SUFFIXES = {"bin": "", "cdylib": ".so", "dylib": ".so"}


def _own_words(command: str, words: list[str]) -> list[str]:
    """`cargo run` passes on all from the first operand, which any word but an option may be."""
    own = itertools.takewhile(lambda word: word != "--", words)
    return list(itertools.takewhile(lambda word: command != "run" or word.startswith("-"), own))


def run_cargo(mode: str | None, arguments: list[str]) -> int:
    own = _own_words(arguments[0], arguments[1:])
    if arguments[0] in _BUILDING and (late := flags.RUSTC_MODES.keys() & own):
        example = f"shmprof cargo {min(late)} {arguments[0]}"
        raise ShmprofError(f"{min(late)} is not cargo's", f"Type `{example} ...`.")
    wrapper = _find_wrapper()
    os.environ[_MODE_VARIABLE] = mode or ""
    # Coverage is for the workspace's own crates, and PGO for all. A cache around the wrapper would
    # not see the flags that it adds, so an outer wrapper is switched off.
    if mode == "--coverage":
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
    mode = os.environ.get(_MODE_VARIABLE, "")
    if command[-1] == "-vV":
        return _report_version(command, mode)
    rustc = _Rustc(command)
    if rustc.runs_in_the_build or not rustc.all("--crate-name"):
        return become(command)
    if mode in flags.RUSTC_MODES:
        command = [*command, *flags.RUSTC_MODES[mode]]
        rustc = _Rustc(command)
    if rustc.is_profiled and rustc.linked_outputs:
        return _link(command, rustc)
    return become(command)


def _report_version(command: list[str], mode: str) -> int:
    """
    cargo rebuilds when this text changes, and would otherwise not notice a change of mode. It also
    hashes the text's lines into every symbol, and a PGO profile fits only a build with the same
    symbols. So where a plain cargo build may use the profile, only the last line's ending differs.
    """
    from shmprof.toolchain.library import source_digest

    endings = {"--pgo": b"", "": b"\r\n"}
    ending = endings.get(mode, f"\nshmprof: {mode} {source_digest()[:16]}\n".encode())
    status, text = output_of(command)
    sys.stdout.buffer.write(text.removesuffix(b"\n") + ending)
    return status


def _link(command: list[str], rustc: _Rustc) -> int:
    from shmprof.toolchain.library import find_library, find_lto_tail
    from shmprof.toolchain.padding import require_padding

    target, linker = rustc.last("--target"), rustc.last("-C linker") or "cc"
    compiler = [linker, f"--target={target}"] if target and "clang" in linker else [linker]
    added = [flags.LINKER_OPTIONS, find_library(compiler, target)]
    if rustc.last("-C linker-plugin-lto") not in (None, "n", "no", "off", "false"):
        added.append(find_lto_tail(compiler))
    if not any("--build-id" in value for _, value in rustc.options):
        added.append(flags.BUILD_ID_OPTION)
    status = call([*command, *(f"-Clink-arg={argument}" for argument in added)])
    if status == 0:
        for output in rustc.linked_outputs:
            require_padding(output)
    return status
