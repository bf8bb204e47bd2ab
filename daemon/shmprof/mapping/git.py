"""Running git so that it only reads: it fetches nothing, asks nothing and runs no hook."""

import os
import subprocess
from collections.abc import Collection, Iterator

from shmprof.protocol.errors import ShmprofError
from shmprof.system.texts import MAX_TEXT_SIZE

# A hook inherits the first few, and they would lead git away from the directory that it is given.
_DROPPED = {
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX"),
    *("GIT_DIFF_OPTS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS"),
}
_SETTINGS = (
    "core.fsmonitor=",
    "core.hooksPath=/dev/null",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "diff.autoRefreshIndex=true",
)
# What every `git diff` needs, so that no setting changes its output.
PLAIN_DIFF = ("--no-color", "--no-ext-diff", "--no-textconv", "-O/dev/null")


class GitError(ShmprofError):
    """Git ran and failed. `said` is the first line of its complaint."""

    def __init__(self, directory: str, command: str, complaint: bytes) -> None:
        self.said = os.fsdecode(complaint).strip().partition("\n")[0].removeprefix("fatal: ")
        super().__init__(
            f"`git {command}` failed in {directory}: {self.said or 'it gave no reason'}",
            "Check that `git status` works there. A partial clone may lack the old files.",
        )


class Git:
    """With `index`, that file stands in for the repository's own index."""

    def __init__(self, directory: str, index: str | None = None) -> None:
        self.directory = directory
        self._environment = {k: v for k, v in os.environ.items() if k not in _DROPPED}
        self._environment |= {"GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        self._environment |= {"GIT_INDEX_FILE": index} if index else {}

    def run(self, *arguments: str, given: bytes = b"", good: Collection[int] = (0,)) -> bytes:
        """Its output, if its exit status is one of `good`."""
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        command = ["git", "--literal-pathspecs", *settings, "-C", self.directory, *arguments]
        try:
            result = subprocess.run(
                command, input=given, capture_output=True, env=self._environment, check=False
            )
        except OSError as error:
            raise ShmprofError(
                f"git cannot be started: {error.strerror}", "Install it, or put it on PATH."
            ) from error
        if result.returncode not in good:
            raise GitError(self.directory, arguments[0], result.stderr)
        return result.stdout

    def attempt(self, *arguments: str, given: bytes = b"") -> bytes | None:
        """None if it fails, as it does where there is no repository."""
        try:
            return self.run(*arguments, given=given)
        except ShmprofError:
            return None

    def line(self, *arguments: str) -> str:
        return os.fsdecode(self.run(*arguments)).removesuffix("\n")

    def fields(self, *arguments: str) -> list[str]:
        """For a command with -z."""
        return os.fsdecode(self.run(*arguments)).split("\0")[:-1]

    def commit(self, revision: str) -> str | None:
        """The id of the commit with that name, if there is one."""
        verify = "rev-parse", "--verify", "--quiet", "--end-of-options"
        found = (self.attempt(*verify, revision) or b"").strip().decode()
        peeled = found.isalnum() and self.attempt(*verify, found + "^{commit}")
        return peeled.strip().decode() if peeled else None

    def blobs(self, ids: Collection[bytes]) -> Iterator[tuple[bytes, bytes]]:
        """Those that git has, and that can be a source file."""
        heads = ids and self.attempt("cat-file", "--batch-check", given=b"\n".join([*ids, b""]))
        rows = (head.split() for head in (heads if isinstance(heads, bytes) else b"").splitlines())
        sizes = {row[0]: int(row[2]) for row in rows if row[1] == b"blob"}
        sizes = {blob: size for blob, size in sizes.items() if size <= MAX_TEXT_SIZE}
        if sizes and (data := self.attempt("cat-file", "--batch", given=b"\n".join([*sizes, b""]))):
            at = 0
            for blob, size in sizes.items():
                at = data.index(b"\n", at) + 1 + size + 1
                yield blob, data[at - size - 1 : at - 1]
