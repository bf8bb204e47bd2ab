"""The user's source tree, with its git history if it has one."""

import functools
import itertools
import os
from collections.abc import Collection, Iterable

from shmprof.mapping.git import Git
from shmprof.mapping.texts import spellings, walk_sources
from shmprof.protocol.errors import ShmprofError
from shmprof.system.texts import git_top, read_text

_BLOB_ID_SIZE = 20
_MOST_COMMITS = 2000


class Checkout:
    """Its files are those of the work tree, or those of `revision`. Names count from `root`."""

    def __init__(self, root: str, revision: str | None) -> None:
        self.root, self.revision = os.path.realpath(root), revision
        self._prefix = self.root.rstrip("/") + "/"
        self._git = Git(self.root)
        self._blobs: dict[str, bytes] = {}
        self._texts: dict[bytes, bytes | None] = {}
        self._history: dict[bytes, bytes] = {}
        self._sought: set[tuple[str, bytes]] = set()
        if revision is not None:
            self._list_revision(revision)

    @classmethod
    def find(cls, root: str | None, revision: str | None) -> "Checkout | None":
        if root is not None and not os.path.isdir(root):
            raise ShmprofError(f"{root} is not a directory", "Give --root the top of a checkout.")
        if root := root or git_top(os.getcwd()):
            return cls(root, revision)
        if revision is not None:
            raise ShmprofError(
                "--revision needs a git checkout, and this directory is in none",
                "Name one with --root.",
            )
        return None

    def _list_revision(self, revision: str) -> None:
        listing = self._git.attempt("ls-tree", "-r", "-z", "--end-of-options", revision)
        if listing is None:
            raise ShmprofError(
                f"git finds no revision {revision} in {self.root}",
                "Check its name, and that git works there. A shallow clone may need `git fetch`.",
            )
        for entry in listing.split(b"\0")[:-1]:
            about, _, name = entry.partition(b"\t")
            if about.startswith(b"100"):  # a regular file
                self._blobs[os.fsdecode(name)] = about.split()[2]

    @functools.cached_property
    def names(self) -> Collection[str]:
        """Its own files, without ignored ones and installed copies."""
        if self.revision is not None:
            return self._blobs
        tracked = self._git.attempt("ls-files", "-z", "--recurse-submodules")
        if not tracked:
            return {path.removeprefix(self._prefix) for path in walk_sources(self.root)}
        others = os.fsdecode(self._git.attempt("ls-files", "-z", "-o", "--exclude-standard") or b"")
        new = (name for name in others.split("\0")[:-1] if "/site-packages/" not in name)
        return {*os.fsdecode(tracked).split("\0")[:-1], *new}

    def name_of(self, path: str) -> str | None:
        return path[len(self._prefix) :] if path.startswith(self._prefix) else None

    def path_of(self, name: str) -> str:
        return self._prefix + name

    def read(self, names: Iterable[str]) -> dict[str, bytes | None]:
        if self.revision is None:
            return {name: read_text(self.path_of(name)) for name in names}
        blobs = {name: self._blobs.get(name, b"") for name in names}
        self._texts |= self._git.blobs({*blobs.values()} - {b"", *self._texts})
        return {name: self._texts.get(blob) for name, blob in blobs.items()}

    def stored(self, digests: Collection[bytes]) -> set[bytes]:
        """Those that are git's own id of a text that it has, which takes one lookup."""
        unknown = (one for one in digests if one not in self._history)
        ids = {digest.hex().encode() for digest in unknown if len(digest) == _BLOB_ID_SIZE}
        self._history |= {bytes.fromhex(blob.decode()): text for blob, text in self._git.blobs(ids)}
        return self._history.keys() & digests

    def holders(self, names: Iterable[str], digests: Collection[bytes]) -> dict[bytes, set[str]]:
        """For each digest that is found, those of these files that have ever had its text."""
        names = [name for name in names if "\n" not in name]
        versions = self._versions_of(names) if names and digests else {}
        sizes, holders = set(map(len, digests)), dict[bytes, set[str]]()
        for blob, text in self._git.blobs(versions):
            for digest, spelled in spellings(text, sizes):
                if digest in digests:
                    self._history[digest] = spelled
                    holders.setdefault(digest, set()).update(versions[blob])
        return holders

    def in_history(self, wanted: Iterable[tuple[str, bytes]]) -> dict[bytes, bytes]:
        """
        The texts with these digests, among others. For a digest that is not git's own id, and for
        other line ends, the past versions of the file with that name are tried.
        """
        sought = set(wanted) - self._sought
        self._sought |= sought
        self.stored({digest for _, digest in sought})
        rest = [
            (name, digest)
            for name, digest in sought
            if digest not in self._history and (len(digest) != _BLOB_ID_SIZE or name in self.names)
        ]
        self.holders({name for name, _ in rest}, {digest for _, digest in rest})
        return self._history

    def _versions_of(self, names: Iterable[str]) -> dict[bytes, set[str]]:
        """The id of each past version of these files, with the names that it has had."""
        options = ["--all", f"--max-count={_MOST_COMMITS}", "--format=", "--no-show-signature"]
        options += ["--raw", "--root", "-m", "-z", "--no-abbrev", "--no-renames", "--relative"]
        log = self._git.attempt(
            "log", *options, "--stdin", given=os.fsencode("\n".join(["--", *names, ""]))
        )
        fields, versions = (log or b"").split(b"\0"), dict[bytes, set[str]]()
        for about, name in itertools.pairwise(fields):
            if about.lstrip().startswith(b":") and len(words := about.split()) == 5:
                versions.setdefault(words[3], set()).add(os.fsdecode(name))
        return versions
