"""The go command, with the options that make its programs attachable."""

import glob
import hashlib
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.toolchains import GO, parse_version
from shmprof.toolchain.execute import answer_of, become, file_has, output_of, warn
from shmprof.toolchain.go.tools import CLIENT, RUNTIMES

VERBS = ("build", "install", "run", "test")
_PLATFORMS = ("linux/amd64", "linux/arm64")
_HERE = os.path.dirname(os.path.abspath(__file__))
# The options of `build`, `install` and `run` that take no value, and then those of `test`.
_SWITCHES = {
    *("a", "n", "v", "x", "race", "msan", "asan", "work", "cover", "trimpath", "modcacherw"),
    *("buildvcs", "linkshared", "json", "h", "help"),
    *("c", "short", "failfast", "benchmem", "fullpath", "artifacts"),
}
_FALSE = ("0", "f", "F", "false", "False", "FALSE")


def run_go(arguments: list[str]) -> int:
    verb, *rest = arguments
    # -C must stay the first option.
    first = rest[0] if rest else ""
    moves = 2 if first in ("-C", "--C") else first.startswith(("-C=", "--C="))
    directory, rest = rest[:moves], rest[moves:]
    status, answer = output_of(
        ["go", "env", *directory, "-json", "GOVERSION", "GOOS", "GOARCH", "GOFLAGS", "GOWORK"]
    )
    if status:
        return status
    settings = json.loads(answer)
    _check_toolchain(settings)
    given = list(_options(rest, verb == "test"))
    defaults = [word.strip("'\"") for word in settings["GOFLAGS"].split()]
    options = {name: value for name, value, _ in [*_options(defaults, True), *given]}
    _check_options(options)

    stamp = _stamp()
    paths = "whole" if options.get("trimpath", "false") in _FALSE else "trimmed"
    toolexec = ["/bin/sh", os.path.join(_HERE, "toolexec.sh"), sys.executable, stamp, paths]
    own = ["-cover", "-covermode=atomic", f"-toolexec={' '.join(map(_quoted, toolexec))}"]
    if verb == "test" and "count" not in options and _is_measured():
        own.append("-count=1")  # a test whose result comes from the cache would count nothing
    if verb == "test" and "coverpkg" not in options:
        # Files that are named make up a package of this name.
        files = ",command-line-arguments" * any(word.endswith(".go") for word in rest)
        own.append(f"-coverpkg={_own_packages(directory, settings['GOWORK'])}{files}")
    # This flag marks the runtime's compilation, also for the build cache, so that the rest of the
    # standard library is shared with other builds. Of several -gcflags, the last that fits wins.
    marks = [f"-gcflags={package}=-shmprof={stamp}" for package in RUNTIMES]
    at = max((end for name, _, end in given if name == "gcflags"), default=0)
    return become(["go", verb, *directory, *own, *rest[:at], *marks, *rest[at:]])


def _options(words: list[str], may_follow_packages: bool) -> Iterator[tuple[str, str, int]]:
    """Each option that is meant for the go command: its name, its value, and where it ends."""
    at = 0
    while at < len(words) and words[at] not in ("--", "-args", "--args"):
        word, at = words[at], at + 1
        if word.startswith("-"):
            name, has_value, value = word.lstrip("-").partition("=")
            is_followed = at < len(words) and (name == "gcflags" or words[at][:1] != "-")
            if not has_value and name not in _SWITCHES and (is_followed or not may_follow_packages):
                value, at = "".join(words[at : at + 1]), at + 1
            yield name, value, at
        elif not may_follow_packages:
            return


def _check_toolchain(settings: dict[str, str]) -> None:
    if not (found := re.search(r"go(\d+\.\d+)", settings["GOVERSION"])):
        raise ShmprofError("`go env` does not give Go's version", f"Use Go {GO.span}.")
    version = parse_version(found[1])
    works = "The build stops if its coverage works in a way that shmprof does not know."
    if misfit := GO.misfit(version, "`go` is", works * GO.is_newer(version)):
        if GO.is_older(version):
            raise misfit
        warn(misfit)
    if (platform := f"{settings['GOOS']}/{settings['GOARCH']}") not in _PLATFORMS:
        raise ShmprofError(
            f"a program for {platform} cannot attach",
            f"Set GOOS and GOARCH for {' or '.join(_PLATFORMS)}, or build it with plain `go`.",
        )


def _check_options(options: dict[str, str]) -> None:
    def refuse(name: str, why: str) -> ShmprofError:
        option = f"-{name}={options[name]}".rstrip("=")
        return ShmprofError(f"{option} {why}", "Leave it out, also from GOFLAGS.")

    if options.get("covermode", "atomic") != "atomic":
        raise refuse("covermode", "is not exact under goroutines, so shmprof counts atomically")
    if options.get("cover") in _FALSE:
        raise refuse("cover", "would leave nothing to count")
    if options.get("toolexec"):
        raise refuse("toolexec", "would replace shmprof's own")
    if options.get("compiler", "gc") != "gc":
        raise refuse("compiler", "is not Go's own, which shmprof needs")
    if options.get("buildmode", "default") not in ("default", "exe", "pie"):
        raise refuse("buildmode", "makes a library, and only a Go executable can attach")
    if options.get("linkshared", "false") not in _FALSE:
        raise refuse("linkshared", "would keep Go's coverage runtime out of shmprof's reach")


def _own_packages(directory: list[str], workspace: str) -> str:
    """
    Go counts only the package under test. A test would then seem not to run the project's other
    packages, and `affected` would not select it when they change. They include those of a module
    that a `replace` directive finds in a directory.
    """
    listed = answer_of(["go", "list", *directory, "-m", "-f", "{{.Path}} {{.GoMod}}"])
    lines = [] if listed.returncode else os.fsdecode(listed.stdout).splitlines()
    files = dict(line.partition(" ")[::2] for line in lines)
    modules = [*files, *(one for path in files.values() for one in _replaced("mod", path))]
    modules += _replaced("work", workspace)
    return ",".join(f"{module}/..." for module in dict.fromkeys(modules or ["."]))


def _replaced(kind: str, path: str) -> list[str]:
    """The modules that a go.mod or go.work file replaces by a directory."""
    if not (os.path.isabs(path) and file_has(path, b"replace")):
        return []
    answer = answer_of(["go", kind, "edit", "-json", path])
    rules = [] if answer.returncode else json.loads(answer.stdout).get("Replace") or []
    return [rule["Old"]["Path"] for rule in rules if not rule["New"].get("Version")]


def _is_measured() -> bool:
    return any(map(os.environ.get, ("SHMPROF_SOCKET", "SHMPROF_FD", "SHMPROF_REGION_FD")))


def _stamp() -> str:
    """It changes with all that we add to a build."""
    paths = [path for top in (_HERE, CLIENT) for path in glob.glob(f"{glob.escape(top)}/*.*")]
    texts = b"".join(Path(path).read_bytes() for path in sorted(paths))
    return hashlib.sha256(texts).hexdigest()[:16]


def _quoted(word: str) -> str:
    """The go command splits at spaces outside quotes, and knows no escapes."""
    return f'"{word}"' if "'" in word else f"'{word}'"
