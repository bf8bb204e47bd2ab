"""The files of a checkout that have changed since it left a revision."""

import contextlib
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shmprof.mapping.checkout import Checkout
from shmprof.mapping.git import PLAIN_DIFF, Git, GitError
from shmprof.mapping.merge_base import find_merge_base
from shmprof.protocol.errors import ShmprofError
from shmprof.system.texts import read_text

_ABSENT, _LINK, _SUBMODULE = "000000", "120000", "160000"
_RAW = ("diff", *PLAIN_DIFF, "--raw", "-z", "--no-abbrev", "--ignore-submodules=none")
_RENAMES = ("--find-renames", "-l0")


class Change(NamedTuple):
    """
    A new file has no `old` name, a deleted one has no `new` name, and a renamed one has two. Names
    count from the checkout's root, so that of a file outside it starts with `../`.
    """

    old: str | None
    new: str | None
    is_untracked: bool = False


class _Side(NamedTuple):
    """A file before or after a change, as git lists it."""

    mode: str
    id: str
    name: str


class Changes:
    """
    From `base`, the merge base with `revision`, to the work tree or to the checkout's own revision.

    `files` has the changes of the whole repository, and those in its submodules. `unread` names the
    changed submodules that cannot be compared, and the repositories that lie untracked in the work
    tree: any file below those may have changed. `links` are the new names that are symbolic links.
    """

    def __init__(
        self, checkout: Checkout | None, revision: str, from_merge_base: bool = True
    ) -> None:
        """Without `from_merge_base`, `revision` must be the id of a commit, which is the base."""
        if checkout is None:
            raise ShmprofError(
                f"the changes since {revision} need a git checkout, and this directory is in none",
                "Go to the project's clone, or name it with --root.",
            )
        self.checkout, self.revision = checkout, revision
        self.files: list[Change] = []
        self.unread: list[str] = []
        self.links: set[str] = set()
        self._old: dict[str, tuple[Git, bytes]] = {}
        self._new: dict[str, tuple[Git, bytes]] = {}
        git = Git(_top_of(checkout.root))
        if not (from_merge_base or (revision.isalnum() and git.commit(revision))):
            raise ShmprofError(f"this clone has no commit {revision}", "Fetch it.")
        self.base = (
            find_merge_base(git, revision, checkout.revision) if from_merge_base else revision
        )
        self._compare(git, self.base, checkout.revision and git.commit(checkout.revision))
        self.files.sort(key=lambda one: one.new or one.old or "")

    def path_of(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.checkout.root, name))

    def read_old(self, names: Iterable[str]) -> dict[str, bytes | None]:
        """By their old names. None stands for a text that is too large, or that git lacks."""
        return _read_blobs(self._old, names)

    def read_new(self, names: Iterable[str]) -> dict[str, bytes | None]:
        """By their new names. None stands for a text that is too large, or cannot be read."""
        if self.checkout.revision is None:
            return {name: read_text(self.path_of(name)) for name in names}
        return _read_blobs(self._new, names)

    def _compare(self, git: Git, base: str, commit: str | None) -> None:
        def name_of(name: str) -> str:
            return os.path.relpath(os.path.join(git.directory, name), self.checkout.root)

        if commit:
            fields, untracked = git.fields(*_RAW, *_RENAMES, base, commit, "--"), set[str]()
        else:
            fields, untracked = _compare_work_tree(git, base)
        self.unread += sorted(name_of(name) for name in untracked if name.endswith("/"))
        for old, new in _pairs(fields):
            if _SUBMODULE in (old.mode, new.mode):
                inner = Git(os.path.join(git.directory, new.name))
                if not self._compare_submodule(inner, old, new):
                    self.unread.append(name_of(new.name))
            names: list[str | None] = []
            for side, blobs in (old, self._old), (new, self._new):
                is_file = side.mode not in (_ABSENT, _SUBMODULE)
                names.append(name_of(side.name) if is_file else None)
                if is_file:
                    blobs[name_of(side.name)] = git, side.id.encode()
            self.links.update([name_of(new.name)] * (new.mode == _LINK))
            if any(names):
                self.files.append(Change(names[0], names[1], new.name in untracked))

    def _compare_submodule(self, git: Git, old: _Side, new: _Side) -> bool:
        """Whether it could, which takes a checkout of the submodule that has both commits."""
        if new.mode != _SUBMODULE or not os.path.exists(os.path.join(git.directory, ".git")):
            return False
        if old.mode == _SUBMODULE:
            base = git.commit(old.id) if old.name == new.name else None
        else:
            base = git.line("hash-object", "-t", "tree", "--stdin")  # the empty tree
        commit = new.id if self.checkout.revision else None
        if base is None or (commit and not git.commit(commit)):
            return False
        self._compare(git, base, commit)
        return True


def _top_of(root: str) -> str:
    git = Git(root)
    try:
        top = os.path.realpath(git.line("rev-parse", "--show-toplevel"))
    except GitError as error:
        remedy = "Go to the project's clone, or name it with --root."
        if "ownership" in error.said or "unsafe" in error.said:
            remedy = "If you trust its owner, add it to git's setting safe.directory."
        raise ShmprofError(f"git cannot read a checkout at {root}: {error.said}", remedy) from error
    if top != root and not git.run("ls-files", "--cached", "--others", "--exclude-standard"):
        raise ShmprofError(
            f"the repository at {top} ignores all of {root}, so it knows of no change there",
            "Name the project's own clone with --root.",
        )
    return top


def _compare_work_tree(git: Git, base: str) -> tuple[list[str], set[str]]:
    """
    Git's list of the changes, and the untracked names.

    Git compares only what its index has, and skips a file that is marked as unchanged there. So a
    copy of the index gets a stale entry for each of those files, which makes git read them.
    """
    untracked = set(git.fields("ls-files", "-z", "--others", "--exclude-standard"))
    stale = {name: "100644" for name in untracked if not name.endswith("/")}
    for entry in git.fields("ls-files", "-z", "-v", "--stage"):
        about, _, name = entry.partition("\t")
        tag, mode = about.split()[:2]
        is_left_out = tag in "Ss" and not os.path.lexists(os.path.join(git.directory, name))
        if (tag.islower() or tag == "S") and not is_left_out and mode != _SUBMODULE:
            stale[name] = mode
    with tempfile.TemporaryDirectory(prefix="shmprof-") as scratch:
        index = os.path.join(git.directory, git.line("rev-parse", "--git-path", "index"))
        copy = os.path.join(scratch, "index")
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(index, copy)  # its time tells git which entries are too new to trust
        own = Git(git.directory, copy)
        if stale:
            # An entry needs some id, and git never looks up that of a stale one.
            entries = "".join(f"{mode} {base}\t{name}\0" for name, mode in stale.items())
            own.run("update-index", "-z", "--index-info", given=os.fsencode(entries))
        return own.fields(*_RAW, *_RENAMES, base, "--"), untracked


def _pairs(fields: list[str]) -> Iterator[tuple[_Side, _Side]]:
    rest = iter(fields)
    for about in rest:
        old_mode, new_mode, old_id, new_id, status = about.removeprefix(":").split()
        old_name = next(rest)
        new_name = next(rest) if status.startswith("R") else old_name
        yield _Side(old_mode, old_id, old_name), _Side(new_mode, new_id, new_name)


def _read_blobs(
    places: dict[str, tuple[Git, bytes]], names: Iterable[str]
) -> dict[str, bytes | None]:
    wanted = {name: places[name] for name in names}
    ids: defaultdict[Git, set[bytes]] = defaultdict(set)
    for git, blob in wanted.values():
        ids[git].add(blob)
    texts = {blob: text for git, own in ids.items() for blob, text in git.blobs(own)}
    return {name: texts.get(blob) for name, (_, blob) in wanted.items()}
