"""
The versions of each toolchain that shmprof supports.

The checks, the wide tests and the manual's table all come from here. To add a toolchain, add a row,
and give `misfit` each version of it that a wrapper or a binary shows.
"""

from shmprof.protocol.errors import ShmprofError

Version = tuple[int, ...]


def parse_version(text: str) -> Version:
    return tuple(map(int, text.split(".")))


class Toolchain:
    """
    A version is compared in as many parts as `oldest` has. Without `newest`, any later one will do.
    `otherwise` says what still works with a version outside that range. `banner` finds the version
    in the answer to the command `question`. If its programs have a client of their own, `programs`
    is a module with a `toolchain.clients.Program` called `Built`.
    """

    def __init__(
        self,
        name: str,
        oldest: str,
        newest: str | None,
        tested: list[str],
        otherwise: str,
        question: str,
        banner: bytes,
        programs: str = "",
    ) -> None:
        self.name, self.oldest, self.newest = name, oldest, newest
        self.tested, self.otherwise = tested, otherwise
        self.question, self.banner, self.programs = question, banner, programs

    @property
    def span(self) -> str:
        return f"{self.oldest} to {self.newest}" if self.newest else f"{self.oldest} or later"

    def _cut(self, version: Version) -> Version:
        return version[: len(parse_version(self.oldest))]

    def is_older(self, version: Version) -> bool:
        return self._cut(version) < parse_version(self.oldest)

    def is_newer(self, version: Version) -> bool:
        return self.newest is not None and self._cut(version) > parse_version(self.newest)

    def supports(self, version: Version) -> bool:
        return not (self.is_older(version) or self.is_newer(version))

    def title(self, version: Version) -> str:
        return f"{self.name} {'.'.join(map(str, self._cut(version)))}"

    def misfit(self, version: Version, subject: str, works: str = "") -> ShmprofError | None:
        """
        What is wrong with a version, if anything. `subject` starts the sentence, as in "./server
        was built by". `works` replaces `otherwise`, for a caller that knows more.
        """
        if self.supports(version):
            return None
        upgrade = "Upgrade shmprof, or use" if self.is_newer(version) else "Use"
        return ShmprofError(
            f"{subject} {self.title(version)}, and this shmprof supports {self.name} {self.span}",
            f"{works or self.otherwise} {upgrade} a supported version.",
        )


_BY_FORMAT = "Its programs attach only if their profile format is that of a supported version."

CLANG = Toolchain(
    "clang",
    "14",
    "23",
    ["14", "16", "19", "22", "23"],
    _BY_FORMAT,
    "clang --version",
    rb"clang version (\d+)",
)
RUSTC = Toolchain(
    "rustc", "1.60", "1.96", ["1.60", "1.96"], _BY_FORMAT, "rustc --version", rb"\Arustc (\d+\.\d+)"
)
GCC = Toolchain(
    "GCC",
    "11",
    "16",
    ["11", "12", "14", "16"],
    "Its programs cannot attach, but they build without shmprof and write their stock files.",
    "gcc --version",
    rb"(?s)\A[^\n]*?\) (\d+)\.\d+\.\d.*Free Software Foundation",
)
PYTHON = Toolchain(
    "Python",
    "3.11",
    "3.15",
    ["3.11", "3.12", "3.13", "3.14", "3.15"],
    "Its programs run as usual, but their lines are not measured.",
    "python3 --version",
    rb"\APython (\d+\.\d+)",
)
GO = Toolchain(
    "Go",
    "1.22",
    "1.27",
    ["1.22", "1.24", "1.27"],
    "Its programs still build with plain `go`, and with -cover they write their stock files.",
    "go version",
    rb"\Ago version \D*(\d+\.\d+)",
    "shmprof.toolchain.go.programs",
)
BINUTILS = Toolchain(
    "binutils",
    "2.36",
    None,
    ["2.40"],
    "Its assembler cannot build libshmprof, and its linkers can drop parts of it under "
    "--gc-sections. lld and mold keep them.",
    "ld --version",
    # gold has a number of its own, and gives that of binutils in brackets.
    rb"\AGNU (?:ld|assembler|gold)\b.*? (2\.\d+)",
)

TOOLCHAINS = [CLANG, GCC, RUSTC, PYTHON, GO, BINUTILS]

# The versions of LLVM's raw profile format: 8 from LLVM 14, 9 in 18, 10 from 19 and 11 from 23.
RAW_VERSIONS = range(8, 12)
