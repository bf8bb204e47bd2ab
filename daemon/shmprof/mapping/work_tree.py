"""The state of a work tree when tests ran, so that files with no counters can be compared later."""

import os
from typing import NamedTuple

from shmprof.mapping.git import Git
from shmprof.system.texts import blob_id, git_top, read_text

_MOST_EDITS = 100
_LARGEST_UNTRACKED = 1 << 20
_UNTRACKED = "?"


class Edited(NamedTuple):
    """A file that differed from the commit. `name` counts from the top of the repository."""

    name: str
    digest: str
    is_untracked: bool

    @classmethod
    def parse(cls, text: str) -> "Edited":
        digest, _, name = text.partition(" ")
        return cls(name, digest.removesuffix(_UNTRACKED), digest.endswith(_UNTRACKED))

    def __str__(self) -> str:
        name = os.fsencode(self.name).decode(errors="backslashreplace")
        return f"{self.digest}{_UNTRACKED * self.is_untracked} {name}"


def digest_of(path: str) -> str:
    return "" if (text := read_text(path)) is None else blob_id(text).hex()[:16]


def describe_work_tree(directory: str) -> tuple[str | None, tuple[str, ...]]:
    """
    Its commit and its edits, or None outside git. With too many edits, the commit is empty. A file
    that is untracked and left out here will later look new, which selects more tests.
    """
    git = Git(top := git_top(os.path.abspath(directory)) or "")
    options = "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules"
    status = git.attempt("--no-optional-locks", "status", *options) if top else None
    if status is None or (commit := git.commit("HEAD")) is None:
        return None, ()
    entries = [(one[3:], one.startswith("??")) for one in os.fsdecode(status).split("\0")[:-1]]
    tracked = [one for one in entries if not one[1]]
    if len(tracked) > _MOST_EDITS:
        return "", ()
    others = [one for one in entries if one[1] and _is_small(os.path.join(top, one[0]))]
    kept = tracked + (others if len(entries) <= _MOST_EDITS else [])
    edits = (Edited(name, digest_of(os.path.join(top, name)), is_new) for name, is_new in kept)
    return commit, tuple(map(str, edits))


def _is_small(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_UNTRACKED
